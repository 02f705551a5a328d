#include "daemon/store/region.hpp"

#include <algorithm>

namespace libzap::daemon {

region::Description Region::describe(std::uint64_t epoch, unsigned access) const {
  region::Description description{.name = name(),
                                  .size = size(),
                                  .flags = flags(),
                                  .access = access,
                                  .saved_ms = header_.saved_ms,
                                  .id = id(),
                                  .epoch = epoch,
                                  .intact = header_.intact,
                                  .lineage = header_.lineage};
  backing_->describe(description);
  return description;
}

const region::Rights& Region::rights() const {
  return declared_ ? *declared_ : header_.spec.rights;
}

void Region::declare(const region::Rights& rights) {
  declared_ = rights;
  feed_owner_.reset();
  // The rights that the region was created with must not come back if the declaration goes.
  header_.spec.rights = {};
  header_.was_declared = 1;
}

void Region::give_to_feed(const FeedOwner& owner, region::Rights rights) {
  feed_owner_ = owner;
  header_.spec.rights = std::move(rights);
}

void Region::note_direct_access(const DirectAccess& access) {
  if (std::ranges::count(direct_, access) == 0) {
    direct_.push_back(access);
  }
}

Task<> Region::move() {
  const auto end_move = [](Region* self) {
    --self->moves_;
    self->move_ended_.notify_all();
  };
  ++moves_;
  const std::unique_ptr<Region, void (*)(Region*)> moving(this, end_move);
  const AsyncMutex::Guard turn = co_await lock_maintenance();
  co_await backing_->move();
  direct_.clear();
}

Checkpoint Region::header() const {
  Checkpoint header = header_;
  header.spec.size = size();
  return header;
}

void Region::make_persistent(const StateFolder& folder) {
  backing_->persist_in(folder);
  header_.spec.flags |= ZAP_REGION_PERSIST;
  header_.was_declared = 1;
}

void Region::note_saved(const Checkpoint& header) {
  header_.saved_ms = header.saved_ms;
  header_.version = header.version;
  header_.lineage = header.lineage;
}

}  // namespace libzap::daemon
