#include "daemon/store/region.hpp"

#include <algorithm>

namespace libzap::daemon {

region::Record Region::describe(std::uint64_t epoch, unsigned access) const {
  region::Record record{.name = name(),
                        .size = size(),
                        .flags = flags(),
                        .access = access,
                        .saved_ms = head_.saved_ms,
                        .id = id(),
                        .epoch = epoch,
                        .intact = head_.intact,
                        .lineage = head_.lineage};
  backing_->describe(record);
  return record;
}

const region::Rights& Region::rights() const { return declared_ ? *declared_ : head_.spec.rights; }

void Region::declare(const region::Rights& rights) {
  declared_ = rights;
  feed_owner_.reset();
  // The rights that the region was created with must not come back if the declaration goes.
  const bool had_rights = !std::exchange(head_.spec.rights, {}).empty();
  if (std::exchange(head_.was_declared, 1) == 0 || had_rights) {
    forget_saved_sum();
  }
}

void Region::give_to_feed(const FeedOwner& owner, region::Rights rights) {
  feed_owner_ = owner;
  head_.spec.rights = std::move(rights);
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

Checkpoint Region::head() const {
  Checkpoint head = head_;
  head.spec.size = size();
  return head;
}

void Region::make_persistent(const StateFolder& folder) {
  backing_->persist_in(folder);
  head_.spec.flags |= ZAP_REGION_PERSIST;
  head_.was_declared = 1;
}

void Region::note_saved(const Checkpoint& head, const Checksum& sum) {
  saved_sum_ = sum;
  head_.saved_ms = head.saved_ms;
  head_.version = head.version;
  head_.lineage = head.lineage;
}

}  // namespace libzap::daemon
