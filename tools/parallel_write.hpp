#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <zap/cxx/region.hpp>

#include "tools/input.hpp"
#include "tools/terminal.hpp"

namespace libzap::tools {

// Writes the start of a regular file to a region on a direct transport, where a write is a copy. A
// few threads each read pieces into a buffer that stays in their core's cache, and write those. A
// command makes one for each transfer, and calls it on the main thread.
class ParallelWrite {
 public:
  // With `only_changes` the region is a draft, and the blocks that it has are left out.
  ParallelWrite(const Region& region, std::uint64_t offset, bool only_changes)
      : region_(region), offset_(offset), only_changes_(only_changes) {}

  // Writes as many whole pieces as `length` has, unless that is too short to gain by it. The rest
  // is left for Input::read().
  void run(Input& input, std::uint64_t length, Progress& progress);

  // Returns how many bytes have arrived, counted from the start up to the first gap.
  [[nodiscard]] std::uint64_t done() const { return std::min(next_.load(), end_.load()); }
  [[nodiscard]] std::uint64_t moved() const { return moved_; }  // what was not left out
  [[nodiscard]] bool has_started() const { return has_started_; }

 private:
  void work(Input& input, Progress* progress);

  const Region& region_;
  const std::uint64_t offset_;
  const bool only_changes_;
  std::atomic<std::uint64_t> moved_ = 0;
  std::atomic<std::uint64_t> next_ = 0;
  std::atomic<std::uint64_t> end_ = 0;  // A failure lowers this to its piece.
  std::atomic<bool> has_started_ = false;
};

}  // namespace libzap::tools
