#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "cli/client.hpp"
#include "tools/bench/latencies.hpp"
#include "tools/bench/work.hpp"

namespace libzap::bench {

using Clock = std::chrono::steady_clock;

// What the connections of one run share.
struct Run {
  Run(const Work& each, bool thorough);

  // The same copies as one connection's reads, within this process, for about `length`.
  [[nodiscard]] double memcpy_bytes_per_second(Clock::duration length) const;

  const Work work;
  const bool checks_all;
  const cli::Memory pattern;
  Latencies latencies;
  std::atomic<bool> stopping = false;
};

// Keeps one connection's window full from its callbacks, and checks what moves.
class Driver : Immovable {
 public:
  Driver(Run& run, std::span<const cli::Address> addresses, std::chrono::milliseconds timeout);

  // It stops after `count` operations, or when the run does.
  void start(std::uint64_t count);
  cli::Client& client() { return *client_; }

  // Once the client's wait is over.
  [[nodiscard]] std::uint64_t completed() const { return issued_; }

 private:
  struct Slot {
    std::size_t offset = 0;  // of its part of the memory, on both sides
    std::uint64_t round = 0;
  };

  bool on_event(const zap_event& event);
  void verify(const Slot& slot, Bytes arrived, bool in_full) const;
  void issue(Slot& slot);
  [[nodiscard]] bool may_issue() const;
  [[nodiscard]] MutableBytes expected(const Slot& slot) const;
  [[nodiscard]] MutableBytes landing(const Slot& slot) const;

  Run& run_;
  const Work& work_;
  const cli::Memory landing_;
  std::vector<Slot> slots_;
  std::size_t active_slots_ = 0;
  std::size_t next_echo_ = 0;
  std::uint64_t issued_ = 0;
  std::uint64_t count_ = 0;
  Clock::time_point timed_since_;  // only the first slot is timed, as a clock read is not free
  std::unique_ptr<cli::Client> client_;
};

}  // namespace libzap::bench
