#pragma once

#include <array>
#include <vector>

#include "transports/plugin.hpp"
#include "transports/rdma/queue_pair.hpp"

namespace libzap::rdma {

// Which work requests are in flight. They complete in order, so one signalled request stands for
// all those before it.
class SendQueue {
 public:
  SendQueue(zap_link_t link, QueuePair& pair)
      : link_(link), pair_(pair), entries_(pair.send_depth()) {}

  // Requests that leave with one doorbell. Nothing is in flight until post().
  class Batch : Immovable {
   public:
    explicit Batch(SendQueue& queue) : queue_(queue) {}

    [[nodiscard]] bool has_room() const;
    [[nodiscard]] bool has_room_for_message() const;

    // Pins the map of the next request, until the batch is gone.
    bool pin(zap_map_t map) { return pins_[count_].take(map); }

    // `op` completes with the request, and may be null.
    void add_message(const Message& message, zap_op* op);
    void add_transfer(zap_op& op, std::size_t offset, std::size_t length, std::uint32_t local_key);
    void add_atomic(zap_op& op);
    void add_probe();
    void add_bind(ibv_mw& window, ibv_mr& region, unsigned access, std::uint32_t key);

    void post();

   private:
    static constexpr std::size_t kLongest = 64;

    ibv_send_wr& add(ibv_wr_opcode opcode, Bytes memory, std::uint32_t key, zap_op* op, bool last);

    SendQueue& queue_;
    std::size_t count_ = 0;
    std::array<ibv_send_wr, kLongest> requests_;
    std::array<ibv_sge, kLongest> parts_;
    std::array<Pin, kLongest> pins_;
  };

  [[nodiscard]] bool idle() const { return added_ == retired_; }

  // Whether a part of an operation has completed since the last call.
  bool has_advanced() { return std::exchange(advanced_, false); }

  // Completes the operations that it stands for. Throws Failure if it is an error.
  void on_completion(const ibv_wc& completion);

  // What the operations so far have cost, in the terms that matter on an adapter.
  void log_costs() const;

 private:
  struct Entry {
    zap_op* op;
    bool last;     // of its operation's requests
    bool message;  // so it holds a send buffer
  };

  Entry& entry(std::uint64_t serial) { return entries_[serial % entries_.size()]; }

  zap_link_t link_;
  QueuePair& pair_;
  std::vector<Entry> entries_;
  std::uint64_t added_ = 0;  // a request's identifier is its serial number
  std::uint64_t retired_ = 0;
  std::uint64_t after_last_atomic_ = 0;
  std::uint64_t messages_added_ = 0;
  std::uint64_t messages_retired_ = 0;
  bool advanced_ = false;

  std::uint64_t operations_ = 0;
  std::uint64_t doorbells_ = 0;
  std::uint64_t completions_ = 0;
  std::uint64_t copies_ = 0;  // into a send buffer, or inline into a request
};

}  // namespace libzap::rdma
