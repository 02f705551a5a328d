#include "daemon/store/backing/raw_backing.hpp"

#include <algorithm>

#include "daemon/store/backing/generations.hpp"

namespace libzap::daemon {
namespace {

// The live memory. Writers go on during a checkpoint, except during the last one.
class RawSnapshot final : public Snapshot {
 public:
  RawSnapshot(Segment& segment, Backing::Checkpointing when) : segment_(segment), when_(when) {}

  Bytes bytes() override {
    if (when_ == Backing::Checkpointing::kAtStop) {
      segment_.revoke_writable_map();  // a writer on shm may not have noticed the end yet
    }
    return segment_.bytes();
  }

  // One-sided writes leave no trace, so it takes a scan to find what they have changed.
  region::HashList hashes() override { return region::hashes_of(bytes()); }

 private:
  Segment& segment_;
  const Backing::Checkpointing when_;
};

}  // namespace

void RawBacking::allocate() {
  segment_ = std::make_unique<Segment>(size_, Segment::For::kGrowth);
  placement_ = segment_->id();
}

void RawBacking::restore(const Checkpoint& /*header*/, const Load& load) {
  load(segment_->bytes());
}

bool RawBacking::has_content() const {
  return std::ranges::any_of(segment_->bytes(), std::identity());
}

zap_map_t RawBacking::map_for(const region::Target& /*target*/, unsigned access,
                              const HasClaim& /*has_claim*/) const {
  return segment_->map(access);
}

std::unique_ptr<Snapshot> RawBacking::snapshot(Checkpoint& header, Checkpointing when) {
  extend(header.lineage, {context_.epoch, ++checkpoints_begun_});
  return std::make_unique<RawSnapshot>(*segment_, when);
}

Task<> RawBacking::move() {
  std::unique_ptr<Segment> fresh;
  const auto copy = [&] {
    fresh = std::make_unique<Segment>(size_, Segment::For::kMove);
    segment_->revoke_maps();
    copy_to(fresh->bytes().data(), segment_->bytes());
  };
  co_await context_.workers.run(copy);
  placement_ = fresh->id();
  co_await replace_segment(std::move(fresh));
}

Task<> RawBacking::close() { return replace_segment(nullptr); }

Task<> RawBacking::replace_segment(std::unique_ptr<Segment> fresh) {
  std::unique_ptr<Segment> old = std::exchange(segment_, std::move(fresh));
  const auto free_old = [&] { old.reset(); };
  co_await context_.workers.run(free_old);
}

}  // namespace libzap::daemon
