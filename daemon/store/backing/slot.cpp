#include "daemon/store/backing/slot.hpp"

#include "support/races.hpp"

namespace libzap::daemon {

using region::block_of;
using region::blocks_in;
using region::shared_list_size;

Slot::Slot(std::size_t capacity, For purpose, TrafficPtr traffic, std::uint64_t id)
    : Segment(capacity + shared_list_size(capacity), purpose, std::move(traffic), id),
      capacity_(capacity) {
  expect_races(bytes());
}

Slot::Slot(const SlotRecord& record, TrafficPtr traffic)
    : Segment(record.segment, std::move(traffic)),
      capacity_(record.capacity),
      length_(record.length),
      hashes_(to_hashes(record.hashes)),
      used_(record.used),
      is_draft_(record.is_draft != 0),
      is_reusable_(record.is_reusable != 0) {
  expect_races(bytes());
}

SlotRecord Slot::hand_over_slot(HandoverWriter& handover) const {
  return {hand_over(handover),
          capacity_,
          length_,
          to_text(region::bytes_of(hashes_)),
          used_,
          is_draft_ ? 1U : 0U,
          is_reusable_ ? 1U : 0U};
}

void Slot::share_list(const Slot& of) const {
  const std::size_t size = shared_list_size(of.length_);
  if (size <= shared_list_size(capacity_)) {  // the region may have shrunk
    copy_to(bytes().last(size).data(), region::bytes_of(of.hashes_).first(size));
  }
}

std::uint64_t Slot::adopt(std::uint64_t length, region::HashList hashes) {
  used_ = std::max(used_, length);
  length_ = length;
  hashes_ = std::move(hashes);
  is_draft_ = false;
  share_list(*this);
  return region::checksum_of(hashes_);
}

// `length` is that of the value here. Zeros stand for what lies beyond the end of `current`.
void Slot::take_block(const Slot& current, std::uint64_t length, std::uint64_t block) {
  const MutableBytes ours = block_of(room().first(length), block);
  const Bytes theirs = block < current.hashes_.size() ? block_of(current.value(), block) : Bytes();
  if (ours.size() != theirs.size()) {
    const std::size_t common = std::min(ours.size(), theirs.size());
    copy_to(ours.data(), theirs.first(common));
    std::memset(ours.data() + common, 0, ours.size() - common);
    hashes_[block] = region::hash_of(ours);
  } else if (hashes_[block] != current.hashes_[block]) {
    copy_to(ours.data(), theirs);
    hashes_[block] = current.hashes_[block];
  }
}

std::uint64_t Slot::most_work_to_begin(const Slot& current, bool lazy) const {
  return lazy ? shared_list_size(current.length_)
              : std::max(current.length_, is_draft_ ? capacity_ : used_);
}

void Slot::begin_draft(const Slot& current, bool lazy) {
  if (std::exchange(is_draft_, true)) {  // nobody has said what the last draft changed
    hashes_.clear();
    used_ = capacity_;
  }
  if (!lazy) {
    const std::uint64_t length = std::min<std::uint64_t>(current.length_, capacity_);
    hashes_.resize(blocks_in(length));
    for (std::uint64_t block = 0; block < hashes_.size(); ++block) {
      take_block(current, length, block);
    }
    std::memset(room().data() + length, 0, std::max(used_, length) - length);
    used_ = length;
  }
  share_list(current);
}

std::uint64_t Slot::end_draft(const Slot& current, std::uint64_t length,
                              const region::BlockSet& written) {
  used_ = std::max(used_, written.end_within(capacity_));
  hashes_.resize(blocks_in(length));
  for (std::uint64_t block = 0; block < hashes_.size(); ++block) {
    if (written.contains(block)) {
      hashes_[block] = region::hash_of(block_of(room().first(length), block));
    } else {
      take_block(current, length, block);
    }
  }
  return adopt(length, std::move(hashes_));
}

}  // namespace libzap::daemon
