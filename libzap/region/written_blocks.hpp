#pragma once

#include <atomic>

#include "protocol/blocks.hpp"

namespace libzap::region {

// The blocks of a draft that its handle may have changed. Any thread may use it, without a lock.
class WrittenBlocks {
 public:
  explicit WrittenBlocks(std::uint64_t size) : size_(size), flags_(blocks_in(size)) {}

  // This comes before the write. The range lies within the draft.
  void note(std::uint64_t offset, std::uint64_t length) {
    const std::uint64_t end = length == 0 ? 0 : blocks_in(offset + length);
    for (std::uint64_t block = offset / kBlockSize; block < end; ++block) {
      if (!flags_[block]) {
        flags_[block] = true;
      }
    }
  }

  [[nodiscard]] bool contains(std::uint64_t block) const { return flags_[block]; }

  [[nodiscard]] BlockSet as_set() const {
    BlockSet set = BlockSet::fitting_a_request(size_);
    for (std::uint64_t block = 0; block < flags_.size(); ++block) {
      if (flags_[block]) {
        set.add(block);
      }
    }
    return set;
  }

 private:
  const std::uint64_t size_;
  std::vector<std::atomic<bool>> flags_;
};

}  // namespace libzap::region
