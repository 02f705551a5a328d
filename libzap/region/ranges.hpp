#pragma once

#include <zap/region.h>

#include <vector>

#include "protocol/blocks.hpp"

namespace libzap::region {

// The ranges of one transfer: a list that the caller keeps, or evenly spaced ones.
class Ranges {
 public:
  explicit Ranges(std::span<const zap_range> list) : list_(list), count_(list.size()) {}
  Ranges(std::uint64_t offset, Bytes local)
      : first_{offset, pointer_to(address_of(local.data())), local.size()}, count_(1) {}

  // Throws Failure if the last range would lie beyond the largest number.
  explicit Ranges(const zap_strided& strided);

  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] bool is_list() const { return !list_.empty(); }
  [[nodiscard]] std::uint64_t total_length() const;

  zap_range operator[](std::size_t index) const {
    return is_list()
               ? list_[index]
               : zap_range{first_.offset + index * stride_,
                           pointer_to(address_of(first_.buf) + index * buf_stride_), first_.len};
  }

 private:
  std::span<const zap_range> list_;
  zap_range first_{};
  std::size_t count_;
  std::uint64_t stride_ = 0;
  std::size_t buf_stride_ = 0;
};

// Adds `range` to `list`, or to its last range if it continues that one on both sides.
inline void append_range(std::vector<zap_range>& list, const zap_range& range) {
  if (!list.empty() && list.back().offset + list.back().len == range.offset &&
      address_of(list.back().buf) + list.back().len == address_of(range.buf)) {
    list.back().len += range.len;
  } else {
    list.push_back(range);
  }
}

// Calls `use` with each part of `range` that lies in one block of the region.
template <typename Use>
void for_each_block(zap_range range, const Use& use) {
  while (range.len > 0) {
    const std::size_t length = std::min(range.len, kBlockSize - range.offset % kBlockSize);
    use(zap_range{range.offset, range.buf, length});
    range = {range.offset + length, pointer_to(address_of(range.buf) + length), range.len - length};
  }
}

constexpr std::size_t kRangesPerPiece = 512;

// Cuts ranges into pieces of a limited size. Empty ranges are left out.
class RangeCutter {
 public:
  explicit RangeCutter(const Ranges& ranges) : ranges_(ranges) {}

  [[nodiscard]] bool at_end() const { return index_ == ranges_.size(); }
  [[nodiscard]] std::size_t ranges_done() const { return index_; }

  // Fills `piece` with at least one range, which is empty only if no others are left.
  void cut(std::vector<zap_range>& piece, std::size_t most_bytes, std::size_t most_ranges);

 private:
  const Ranges& ranges_;
  std::size_t index_ = 0;
  std::size_t done_ = 0;  // bytes of that range
};

}  // namespace libzap::region
