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

// One position in a connection's window. It has one operation in flight at a time.
struct Slot {
  // The sources of large slots overlap, because other benchmarks also send from one buffer. No two
  // slots start at the same byte.
  void set_index(std::size_t index, std::size_t size) {
    source = index * std::min(size, Workload::kShiftRange);
    offset = index * size;
  }

  std::size_t source = 0;  // The slot's bytes start here in the pattern, before the shift.
  std::size_t offset = 0;  // The slot's bytes go to this offset in the destination.
  std::uint64_t round = 0;
};

constexpr std::size_t shift_in(std::uint64_t round) {
  constexpr std::size_t kShiftStep = 64;
  return round * kShiftStep % Workload::kShiftRange;
}

// Returns how many rounds this round's latency stands for, or 0 if the round is not timed. Reading
// the clock is not free, so only a connection's first slot is timed, and after its first 10,000
// rounds only a sample of them.
constexpr std::uint64_t sample_weight(std::uint64_t round) {
  constexpr std::uint64_t kAllTimed = 10'000;
  constexpr std::uint64_t kRoundsPerSample = 17;
  if (round <= kAllTimed) {
    return 1;
  }
  return round % kRoundsPerSample == 0 ? kRoundsPerSample : 0;
}

// The state that the connections of one run share. measure() owns it, and every driver uses it from
// its I/O thread.
struct Run {
  Run(const Workload& per_connection, bool check_all);

  // Returns the bytes that the slot transfers in its current round.
  [[nodiscard]] MutableBytes expected(const Slot& slot) const {
    return pattern.bytes().subspan(slot.source + shift_in(slot.round), workload.size);
  }

  // A slot's first operation, its last, and a sample of the rest are checked in full. Checking a
  // write takes an extra read, which is not counted.
  [[nodiscard]] bool checks_in_full(const Slot& slot, bool last) const {
    constexpr std::uint64_t kRoundsPerFullCheck = 61;
    return checks_all || last || slot.round % kRoundsPerFullCheck == 1;
  }

  // Throws a Fatal that names the server, unless `arrived` is what the slot expects.
  void verify(const Slot& slot, Bytes arrived, bool in_full, const cli::Address& server) const;

  // Measures memcpy for about `length`, with the same copies as one connection's reads would make.
  [[nodiscard]] double memcpy_bytes_per_second(Clock::duration length) const;

  const Workload workload;
  const bool checks_all;
  const cli::Buffer pattern;
  Latencies latencies;
  std::atomic<bool> stopping = false;
};

// Keeps one connection's window full, and checks the data that it transfers. The main thread owns
// the driver and calls these methods. Its completions run on an I/O thread, and submit the next
// operations.
class Driver : Immovable {
 public:
  virtual ~Driver() = default;

  // Starts the operations. They stop after `count` of them, or when the run is stopping.
  virtual void start(std::uint64_t count) = 0;

  // Returns true once the driver has stopped, or false at the deadline. Throws if an operation
  // failed.
  virtual bool wait(Clock::time_point deadline) = 0;

  [[nodiscard]] virtual const cli::Address& server() const = 0;

  // Returns the number of operations. Call it only after wait() has returned true.
  [[nodiscard]] virtual std::uint64_t completed() const = 0;
};

}  // namespace libzap::bench
