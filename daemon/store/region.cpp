#include "daemon/store/region.hpp"

#include <algorithm>

namespace libzap::daemon {

Region::User::User(std::shared_ptr<Region> region, region::Use what)
    : use(std::move(what)),
      region_(std::move(region)),
      place_(region_->users_.insert(region_->users_.end(), this)) {}

Region::User::~User() {
  region_->users_.erase(place_);
  region_->note_use();
  if (region_->users_.empty()) {
    region_->backing_->note_unused();
  }
}

RegionRecord Region::hand_over(HandoverWriter& handover) const {
  RegionRecord record;
  record.header = header();
  if (handover.is_rehearsal()) {
    return record;
  }
  if (feed_owner_) {
    record.feed_owner = {feed_owner_->title, feed_owner_->as};
  }
  for (const auto& [who, access] : direct_) {
    record.direct_accesses.push_back(
        {static_cast<std::uint64_t>(who.kind), who.name, who.local ? 1U : 0U, who.key, access});
  }
  // It is negative while a client has time to come back.
  const auto unused = Clock::now() - std::max(last_used_, users_.empty() ? Time() : Clock::now());
  record.unused_ms = static_cast<std::uint64_t>(unused / std::chrono::milliseconds(1));
  backing_->hand_over(record.backing, handover);
  return record;
}

void Region::take_over(const RegionRecord& record) {
  if (record.feed_owner.size() == 2) {
    feed_owner_ =
        std::make_unique<FeedOwner>(FeedOwner{record.feed_owner[0], record.feed_owner[1]});
  }
  for (const AccessRecord& had : record.direct_accesses) {
    const Identity who{static_cast<Identity::Kind>(had.kind), had.name, had.local != 0, had.key};
    direct_.push_back({who, static_cast<unsigned>(had.access)});
  }
  last_used_ -= std::chrono::milliseconds(static_cast<std::int64_t>(record.unused_ms));
}

std::vector<region::Use> Region::clients() const {
  std::map<std::pair<std::string, std::string>, region::Use> by_client;
  for (const User* user : users_) {
    if (const region::Use& use = user->use; !use.identity.empty()) {
      region::Use& sum = by_client[{use.identity, use.address}];
      sum = {use.identity, use.address, sum.handles + use.handles, sum.holds + use.holds,
             sum.drafts + use.drafts};
    }
  }
  std::vector<region::Use> all;
  all.reserve(by_client.size());
  for (auto& [client, sum] : by_client) {
    all.push_back(std::move(sum));
  }
  return all;
}

region::Description Region::describe(std::uint64_t epoch, unsigned access) const {
  region::Description description{.name = name(),
                                  .size = size(),
                                  .flags = flags(),
                                  .access = access,
                                  .saved_ms = header_.saved_ms,
                                  .id = id(),
                                  .epoch = epoch,
                                  .intact = header_.intact,
                                  .lineage = header_.lineage,
                                  .clock_ms = region::unix_ms()};
  backing_->describe(description);
  return description;
}

const region::Rights& Region::rights() const {
  return declared_ ? *declared_ : header_.spec.rights;
}

void Region::declare(const region::Rights& rights) {
  declared_ = std::make_unique<region::Rights>(rights);
  feed_owner_.reset();
  // The rights that the region was created with must not come back if the declaration goes.
  header_.spec.rights = {};
  header_.was_declared = 1;
}

void Region::give_to_feed(const FeedOwner& owner, region::Rights rights) {
  feed_owner_ = std::make_unique<FeedOwner>(owner);
  header_.spec.rights = std::move(rights);
}

void Region::note_direct_access(const DirectAccess& access) {
  if (std::ranges::count(direct_, access) == 0) {
    direct_.push_back(access);
  }
}

Region::Moving Region::begin_move() {
  ++moves_;
  return {this, [](Region* self) {
            --self->moves_;
            self->move_ended_.notify_all();
          }};
}

Task<> Region::move() {
  const Moving moving = begin_move();
  const AsyncMutex::Guard turn = co_await lock_maintenance();
  co_await backing_->move();
  direct_.clear();
}

// The handles of a raw region that has shrunk would reach beyond its end, so it gets a new id.
Task<> Region::resize(std::uint64_t size) {
  const Moving moving = begin_move();
  const bool shrinks = size < this->size();
  co_await backing_->resize(size);
  if (backing_->is_written_in_place()) {
    direct_.clear();
    header_.id = shrinks ? region::random_id() : header_.id;
  }
}

void Region::rename(const std::string& name) {
  header_.spec.name = name;
  backing_->rename(name);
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
