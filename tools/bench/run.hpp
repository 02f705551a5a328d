#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "cli/address.hpp"
#include "cli/buffer.hpp"
#include "support/bytes.hpp"
#include "support/immovable.hpp"
#include "tools/bench/latencies.hpp"
#include "tools/bench/workload.hpp"

namespace libzap::bench {

using Clock = std::chrono::steady_clock;

// One of the places in a connection's window.
struct Slot {
  // Large slots' sources overlap, as other benchmarks send from one buffer, but no two start alike.
  void set_index(std::size_t index, std::size_t size) {
    source = index * std::min(size, Workload::kShiftRange);
    offset = index * size;
  }

  std::size_t source = 0;  // where its bytes start in the pattern, before the shift
  std::size_t offset = 0;  // where they land
  std::uint64_t round = 0;
};

constexpr std::size_t shift_in(std::uint64_t round) {
  constexpr std::size_t kShiftStep = 64;
  return round * kShiftStep % Workload::kShiftRange;
}

// A clock read is not free, so only a connection's first slot is timed, and in time only a sample.
// This is how many rounds a round's time stands for: 0 if it is not timed.
constexpr std::uint64_t sample_weight(std::uint64_t round) {
  constexpr std::uint64_t kAllTimed = 10'000;
  constexpr std::uint64_t kRoundsPerSample = 17;
  if (round <= kAllTimed) {
    return 1;
  }
  return round % kRoundsPerSample == 0 ? kRoundsPerSample : 0;
}

// What the connections of one run share.
struct Run {
  Run(const Workload& per_connection, bool check_all);

  // What the slot moves in its current round.
  [[nodiscard]] MutableBytes expected(const Slot& slot) const {
    return pattern.bytes().subspan(slot.source + shift_in(slot.round), workload.size);
  }

  // A slot's first operation, its last, and a sample of the rest are checked in full.
  // For a write, that takes a read, which is not counted.
  [[nodiscard]] bool checks_in_full(const Slot& slot, bool last) const {
    constexpr std::uint64_t kRoundsPerFullCheck = 61;
    return checks_all || last || slot.round % kRoundsPerFullCheck == 1;
  }

  // Throws Fatal, naming the server, unless that has arrived.
  void verify(const Slot& slot, Bytes arrived, bool in_full, const cli::Address& server) const;

  // The same copies as one connection's reads, within this process, for about `length`.
  [[nodiscard]] double memcpy_bytes_per_second(Clock::duration length) const;

  const Workload workload;
  const bool checks_all;
  const cli::Buffer pattern;
  Latencies latencies;
  std::atomic<bool> stopping = false;
};

// Keeps one connection's window full from its callbacks, and checks what moves.
class Driver : Immovable {
 public:
  virtual ~Driver() = default;

  // It stops after `count` operations, or when the run does.
  virtual void start(std::uint64_t count) = 0;

  // False at the deadline. It throws what went wrong.
  virtual bool wait(Clock::time_point deadline) = 0;

  [[nodiscard]] virtual const cli::Address& server() const = 0;

  // Once the wait is over.
  [[nodiscard]] virtual std::uint64_t completed() const = 0;
};

}  // namespace libzap::bench
