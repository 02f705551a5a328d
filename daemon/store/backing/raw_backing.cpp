#include "daemon/store/backing/raw_backing.hpp"

#include <algorithm>

#include "daemon/store/backing/generations.hpp"

namespace libzap::daemon {
namespace {

constexpr std::chrono::seconds kTimeToComeBack{20};

// The live memory. Writers go on during a checkpoint, except during the last one.
class RawSnapshot final : public Snapshot {
 public:
  RawSnapshot(SegmentPtr segment, Backing::Checkpointing when)
      : segment_(std::move(segment)), when_(when) {}

  Bytes bytes() override {
    if (when_ == Backing::Checkpointing::kAtStop) {
      segment_->revoke_writable_map();  // a writer on shm may not have noticed the end yet
    }
    return segment_->bytes();
  }

  // One-sided writes leave no trace, so it takes a scan to find what they have changed.
  region::HashList hashes() override { return region::hashes_of(bytes()); }

 private:
  const SegmentPtr segment_;
  const Backing::Checkpointing when_;
};

bool has_more_than_zeros(Bytes bytes) { return std::ranges::any_of(bytes, std::identity()); }

}  // namespace

void RawBacking::allocate() {
  if (!Packer::is_small(size_)) {
    segment_ =
        std::make_shared<Segment>(size_, Segment::For::kGrowth, traffic_counter(), placement_);
  }
}

void RawBacking::restore(const Checkpoint& /*header*/, const Load& load) {
  if (segment_) {
    load(segment_->bytes());
    return;
  }
  auto content = std::make_shared<Packed>(size_);
  load(content->room());
  packed_ = std::move(content);
}

void RawBacking::hand_over(BackingRecord& record, HandoverWriter& handover) const {
  record.placement = placement_;
  record.has_pointer = has_had_pointer_ ? 1 : 0;
  record.checkpoints_begun = checkpoints_begun_;
  if (segment_) {
    record.segment = segment_->hand_over(handover);
  } else if (packed_) {
    record.packed = to_text(packed_->bytes());
  }
}

void RawBacking::take_over(const BackingRecord& record, const StateFolder* /*folder*/) {
  placement_ = record.placement;
  has_had_pointer_ = record.has_pointer != 0;
  pinned_until_ = has_had_pointer_ ? Clock::now() + kTimeToComeBack : Time();
  checkpoints_begun_ = record.checkpoints_begun;
  if (record.segment.id != 0) {
    segment_ = std::make_shared<Segment>(record.segment, traffic_counter());
    note_use();
  } else if (!record.packed.empty()) {
    packed_ = std::make_shared<Packed>(region::bytes_of(record.packed));
  }
}

void RawBacking::note_use() {
  if (segment_ && Packer::is_small(size_)) {
    context_.packer.note_use(*this);
  } else {
    context_.packer.forget(*this);
  }
}

// A snapshot has a share in the segment.
bool RawBacking::try_to_pack() {
  if (is_copying_ || segment_.use_count() > 1 || has_pointer()) {
    return false;
  }
  auto content = std::make_shared<Packed>(size_);
  segment_->revoke_maps();
  copy_to(content->room().data(), segment_->bytes());
  packed_ = std::move(content);
  segment_.reset();
  if (std::exchange(has_had_pointer_, false)) {  // whose client, if it returns, must see a move
    placement_ = region::random_id();
  }
  return true;
}

void RawBacking::unpack() {
  if (!segment_) {
    segment_ = std::make_shared<Segment>(size_, context_.packer.make_room(), traffic_counter(),
                                         placement_);
    if (const PackedPtr content = std::move(packed_)) {
      copy_to(segment_->bytes().data(), content->bytes());
    }
  }
  note_use();
}

void RawBacking::note_lost_client() {
  if (has_pointer_) {
    pinned_until_ = Clock::now() + kTimeToComeBack;
  }
}

bool RawBacking::has_content() const {
  return segment_ ? has_more_than_zeros(segment_->bytes())
                  : packed_ && has_more_than_zeros(packed_->bytes());
}

zap_map_t RawBacking::map_for(const region::Target& /*target*/, unsigned access,
                              const HasClaim& /*has_claim*/) {
  unpack();
  return segment_->map(access);
}

void RawBacking::renew_maps() {
  if (segment_) {
    segment_->renew_maps();
  }
}

SegmentPtr RawBacking::withdraw() {
  unpack();
  renew_maps();
  return segment_;
}

std::unique_ptr<Snapshot> RawBacking::snapshot(Checkpoint& header, Checkpointing when) {
  extend(header.lineage, {context_.epoch, ++checkpoints_begun_});
  if (!segment_) {
    return std::make_unique<PackedSnapshot>(packed_ ? packed_ : std::make_shared<Packed>(size_));
  }
  return std::make_unique<RawSnapshot>(segment_, when);
}

// Unless this throws, the old segment has lost its maps.
Task<SegmentPtr> RawBacking::copy_to_new_segment(std::uint64_t size, Segment::For purpose) {
  const auto end_copy = [](RawBacking* self) { self->is_copying_ = false; };
  const std::unique_ptr<RawBacking, decltype(end_copy)> copying(this, end_copy);
  is_copying_ = true;
  SegmentPtr fresh;
  const auto copy = [&] {
    fresh = std::make_shared<Segment>(size, purpose, traffic_counter());
    segment_->revoke_maps();
    const Bytes kept = segment_->bytes().first(std::min(size, size_));
    if (has_more_than_zeros(segment_->bytes().subspan(kept.size()))) {
      segment_->renew_maps();
      throw Failure(
          ZAP_ERR_BUSY,
          "'{}' has data beyond its first {} bytes; to lose that, write zeros over it first", name_,
          size);
    }
    copy_to(fresh->bytes().data(), kept);
  };
  co_await context_.workers.run(copy);
  co_return fresh;
}

// A packed region has left its peers' mappings behind already.
Task<> RawBacking::move() {
  if (segment_) {
    SegmentPtr fresh = co_await copy_to_new_segment(size_, Segment::For::kMove);
    co_await replace_segment(std::move(fresh));
  }
}

void RawBacking::recharge(std::uint64_t charge) {
  context_.usage.change(name_, charge_, charge);
  charge_ = charge;
}

Task<> RawBacking::resize(std::uint64_t size) {
  unpack();
  recharge(std::max(size, size_));
  SegmentPtr fresh;
  try {
    fresh = co_await copy_to_new_segment(size, Segment::For::kGrowth);
  } catch (const std::exception&) {
    recharge(size_);
    throw;
  }
  recharge(size);
  size_ = size;
  co_await replace_segment(std::move(fresh));
}

void RawBacking::rename(const std::string& name) {
  name_ = name;
  renew_maps();
}

Task<> RawBacking::close() {
  packed_.reset();
  return replace_segment(nullptr);
}

Task<> RawBacking::replace_segment(SegmentPtr fresh) {
  placement_ = fresh ? fresh->id() : placement_;
  SegmentPtr old = std::exchange(segment_, std::move(fresh));
  note_use();
  const auto free_old = [&] { old.reset(); };
  co_await context_.workers.run(free_old);
}

}  // namespace libzap::daemon
