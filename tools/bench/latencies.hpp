#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace libzap::bench {

// A histogram of latencies that is accurate to under 1%. A Run owns it, and any thread may add to
// it.
class Latencies {
 public:
  void add(std::chrono::nanoseconds latency, std::uint64_t times = 1);

  // Returns the latency in microseconds. A `fraction` of 1 gives the longest, and an empty
  // histogram gives 0.
  [[nodiscard]] double percentile(double fraction) const;

 private:
  static constexpr unsigned kFineBits = 7;

  std::array<std::atomic<std::uint64_t>, (64 - kFineBits + 1) << kFineBits> counts_{};
};

}  // namespace libzap::bench
