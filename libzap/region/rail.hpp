#pragma once

#include "libzap/region/bounce_buffers.hpp"
#include "libzap/region/connection.hpp"
#include "libzap/region/rail_balance.hpp"

namespace libzap::region {

// One path to a daemon, across its connections. Any thread may use it.
class Rail : Immovable {
 public:
  // A *learned* rail is one that the daemon has told of. `number` counts a client's rails from 1.
  Rail(const std::string& text, std::size_t number, bool is_learned)
      : address_(Address::parse(text)), number_(number), is_learned_(is_learned) {}

  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] std::size_t number() const { return number_; }
  [[nodiscard]] bool is_learned() const { return is_learned_; }
  BounceBuffers& bounce_buffers() { return bounce_buffers_; }

  // What the tries at the rail have shown.
  struct Record {
    bool was_tried = false;
    bool is_proven = false;   // it has led to the daemon
    bool is_foreign = false;  // it leads to another daemon, or has another identity
    std::string cause;        // of the last failure, unless it has connected since
  };
  [[nodiscard]] Record record() const;
  void note_connected(ConnectionPtr connection);
  void note_failure(const std::string& cause, bool is_foreign = false);

  // Returns whether the user is now to be told that the rail is left out, or is back.
  bool should_tell(bool is_left_out);

  [[nodiscard]] ConnectionPtr connection() const;  // null unless it is up
  [[nodiscard]] RailReport report() const;

  [[nodiscard]] RailLoad load(zap_op_kind kind) const;
  void note_round_trip(Seconds time);
  void note_start(zap_op_kind kind, std::uint64_t bytes);
  void note_end(zap_op_kind kind, std::uint64_t bytes, bool delivered);

 private:
  struct Direction {
    Throughput throughput;
    std::uint64_t bytes = 0;
  };

  Direction& direction(zap_op_kind kind) { return kind == ZAP_OP_READ ? reads_ : writes_; }

  const Address address_;
  const std::size_t number_;
  const bool is_learned_;
  BounceBuffers bounce_buffers_;  // so that each buffer is registered with one adapter

  mutable std::mutex mutex_;
  ConnectionPtr connection_;
  Record record_;
  bool is_told_left_out_ = false;
  std::optional<Seconds> round_trip_;  // the shortest on this connection
  Direction reads_;
  Direction writes_;
};

using RailPtr = std::shared_ptr<Rail>;

}  // namespace libzap::region
