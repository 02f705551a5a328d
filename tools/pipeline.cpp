#include "tools/pipeline.hpp"

#include <algorithm>
#include <span>

namespace libzap::tools {

Pipeline::Pipeline(const Region& region, std::uint64_t offset)
    : region_(region),
      offset_(offset),
      buffer_(std::clamp<std::uint64_t>(region.size(), 1, slots_.size() * kPieceSize)) {}

Pipeline::Slot& Pipeline::next_slot(std::uint64_t limit) {
  const std::size_t index = started_ % slots_.size();
  slots_[index].bytes = buffer_.bytes().subspan(index * kPieceSize,
                                                std::min<std::uint64_t>(kPieceSize, limit - sent_));
  return slots_[index];
}

Bytes Pipeline::await_oldest() {
  Slot& slot = slots_[ended_++ % slots_.size()];
  slot.arrival.get();
  done_ += slot.bytes.size();
  return slot.bytes;
}

void Pipeline::write(std::uint64_t limit, const std::function<std::size_t(MutableBytes)>& fill) {
  while (sent_ < limit || ended_ < started_) {
    if (sent_ == limit || is_full()) {
      await_oldest();
      continue;
    }
    Slot& slot = next_slot(limit);
    if (const std::size_t filled = fill(slot.bytes); filled < slot.bytes.size()) {
      slot.bytes = slot.bytes.first(filled);
      limit = sent_ + filled;
    }
    if (!slot.bytes.empty()) {
      slot.arrival = region_.write(offset_ + sent_, buffer_.mapped(), std::as_bytes(slot.bytes));
      sent_ += slot.bytes.size();
      ++started_;
    }
  }
}

void Pipeline::read(std::uint64_t limit, const std::function<bool(Bytes)>& use) {
  while (done_ < limit) {
    if (sent_ < limit && !is_full()) {
      Slot& slot = next_slot(limit);
      slot.arrival =
          region_.read(offset_ + sent_, buffer_.mapped(), std::as_writable_bytes(slot.bytes));
      sent_ += slot.bytes.size();
      ++started_;
    } else if (!use(await_oldest())) {
      break;
    }
  }
  while (ended_ < started_) {  // a hold cannot be released while it is being read
    await_oldest();
  }
}

}  // namespace libzap::tools
