#include "libzap/region/ranges.hpp"

#include "support/failure.hpp"

namespace libzap::region {

Ranges::Ranges(const zap_strided& strided)
    : first_{strided.offset, strided.buf, strided.len},
      count_(strided.len == 0 ? 0 : strided.count),
      stride_(strided.stride == 0 ? strided.len : strided.stride),
      buf_stride_(strided.buf_stride == 0 ? strided.len : strided.buf_stride) {
  if (count_ > 1 && stride_ > (UINT64_MAX - first_.offset) / (count_ - 1)) {
    throw Failure(ZAP_ERR_REMOTE_LEN, "{} ranges with a stride of {} fit in no region", count_,
                  stride_);
  }
  if (count_ > 1 && buf_stride_ > PTRDIFF_MAX / (count_ - 1)) {
    throw Failure(ZAP_ERR_PARAMETER, "{} ranges with a stride of {} fit in no buffer", count_,
                  buf_stride_);
  }
}

std::uint64_t Ranges::total_length() const {
  std::uint64_t total = is_list() ? 0 : count_ * first_.len;
  for (const zap_range& range : list_) {
    total += range.len;
  }
  return total;
}

void RangeCutter::cut(std::vector<zap_range>& piece, std::size_t most_bytes,
                      std::size_t most_ranges) {
  piece.clear();
  piece.reserve(std::min(most_ranges, ranges_.size() - index_));
  while (!at_end() && most_bytes > 0 && piece.size() < most_ranges) {
    const zap_range range = ranges_[index_];
    const std::size_t length = std::min(range.len - done_, most_bytes);
    if (length > 0) {
      append_range(piece,
                   {range.offset + done_, pointer_to(address_of(range.buf) + done_), length});
    }
    most_bytes -= length;
    done_ += length;
    if (done_ == range.len) {
      ++index_;
      done_ = 0;
    }
  }
  if (piece.empty()) {
    piece.push_back({});
  }
}

}  // namespace libzap::region
