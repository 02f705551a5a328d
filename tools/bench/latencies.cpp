#include "tools/bench/latencies.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace libzap::bench {

// A value's bucket is given by its leading kFineBits + 1 bits, and by how many bits follow them.
void Latencies::add(std::chrono::nanoseconds latency, std::uint64_t times) {
  const auto ns = static_cast<std::uint64_t>(latency.count());
  const auto dropped = static_cast<std::size_t>(std::bit_width(ns >> (kFineBits + 1)));
  counts_[(dropped << kFineBits) + (ns >> dropped)].fetch_add(times, std::memory_order_relaxed);
}

double Latencies::percentile(double fraction) const {
  const auto total = std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(total)));
  std::size_t bucket = 0;
  for (std::uint64_t seen = counts_[0]; seen < rank;) {
    seen += counts_[++bucket];
  }
  const std::size_t dropped = std::max<std::size_t>(bucket >> kFineBits, 1) - 1;
  return static_cast<double>((bucket - (dropped << kFineBits)) << dropped) / 1000;
}

}  // namespace libzap::bench
