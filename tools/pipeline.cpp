#include "tools/pipeline.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "protocol/blocks.hpp"

namespace libzap::tools {

Pipeline::Pipeline(const Region& region, std::uint64_t offset, std::size_t piece_size)
    : region_(region),
      offset_(offset),
      piece_size_(piece_size),
      buffer_(slots_.size() * piece_size) {}

// Each adapter locks the buffers, so they stay small under a tight limit on that.
std::size_t Pipeline::piece_size_for(const RegionClient& client) {
  const std::vector<RailInfo> rails = client.rails();
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const bool may_lock_much = limit.rlim_cur >= 1024 * kMiB || geteuid() == 0;
  const bool locks = std::ranges::any_of(rails, [](const RailInfo& rail) {
    return rail.address.starts_with("rdma:") || rail.address.starts_with("fabric:");
  });
  return rails.size() > 1 && (may_lock_much || !locks) ? 8 * kMiB : kShortPiece;
}

// Only whole blocks can be compared, so then the first piece ends with one. The first two are
// short, so that a transfer gets going soon.
Pipeline::Slot& Pipeline::next_slot(std::uint64_t limit) {
  const std::size_t index = started_ % slots_.size();
  const bool compares = only_changes_ || guess_;
  const std::size_t longest = started_ < 2 ? kShortPiece : piece_size_;
  const std::uint64_t room = longest - (compares ? (offset_ + sent_) % region::kBlockSize : 0);
  slots_[index].bytes = buffer_.bytes().subspan(index * piece_size_, std::min(room, limit - sent_));
  return slots_[index];
}

std::vector<Range> Pipeline::ranges_to_move(const Slot& slot, bool compare) {
  std::vector<Range> ranges =
      compare ? region_.diff(offset_ + sent_, std::as_bytes(slot.bytes))
              : std::vector{Range{offset_ + sent_, slot.bytes.data(), slot.bytes.size()}};
  for (const Range& range : ranges) {
    moved_ += range.len;
  }
  return ranges;
}

Bytes Pipeline::await_oldest() {
  Slot& slot = slots_[ended_++ % slots_.size()];
  if (std::optional<Future<void>> arrival = std::exchange(slot.arrival, std::nullopt)) {
    arrival->get();
  }
  done_ += slot.bytes.size();
  return slot.bytes;
}

void Pipeline::write(std::uint64_t limit, const Fill& fill) {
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
      if (const std::vector<Range> ranges = ranges_to_move(slot, only_changes_); !ranges.empty()) {
        slot.arrival = region_.write(buffer_.mapped(), ranges);
      }
      sent_ += slot.bytes.size();
      ++started_;
    }
  }
}

void Pipeline::read(std::uint64_t limit, const std::function<bool(Bytes)>& use) {
  while (done_ < limit) {
    if (sent_ < limit && !is_full()) {
      Slot& slot = next_slot(limit);
      const bool has_guess = guess_ && guess_(slot.bytes) > 0;
      if (const std::vector<Range> ranges = ranges_to_move(slot, has_guess); !ranges.empty()) {
        slot.arrival = region_.read(buffer_.mapped(), ranges);
      }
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
