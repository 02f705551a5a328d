#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace libzap::bench {

// A histogram that is accurate to under 1%, and that any thread may add to.
class Latencies {
 public:
  void add(std::chrono::nanoseconds latency, std::uint64_t times = 1);

  // In microseconds. 1 gives the longest, and no samples give 0.
  [[nodiscard]] double percentile(double fraction) const;

 private:
  static constexpr unsigned kFineBits = 7;

  std::array<std::atomic<std::uint64_t>, (64 - kFineBits + 1) << kFineBits> counts_{};
};

}  // namespace libzap::bench
