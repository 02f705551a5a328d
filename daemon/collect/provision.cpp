#include "daemon/collect/provision.hpp"

namespace libzap::daemon {
namespace {

// Whether a client has made the region, or has committed or published its value.
bool belongs_to_clients(const Region& region, const VersionedBacking& versions) {
  return (!region.is_declared() && region.feed_owner() == nullptr) ||
         (versions.source().kind != Source::Kind::kMirror && versions.has_content());
}

void check_may_take(const Region& region, const VersionedBacking& versions, const FeedOwner& owner,
                    const Collection* entry, const Feed* own) {
  const Source& source = versions.source();
  if (source.is_collected && own == nullptr) {
    throw Failure(ZAP_ERR_EXISTS, "'{}' is already collected from {}", region.name(), source.text);
  }
  if (entry != nullptr && entry->is_pattern() && own == nullptr &&
      belongs_to_clients(region, versions)) {
    throw Failure(ZAP_ERR_EXISTS,
                  "'{}' is a client's region here, so no pattern takes it over; remove it, or "
                  "collect under another name with 'as'",
                  region.name());
  }
  // A region cannot pass between a producer and a mirror, as the new readers would see the old
  // value.
  if (const FeedOwner* before = region.feed_owner();
      before != nullptr && before->is_producer() != owner.is_producer()) {
    throw Failure(ZAP_ERR_EXISTS, "'{}' was collected from {}; remove it first", region.name(),
                  source.text);
  }
}

}  // namespace

Task<RegionPtr> provision(CollectContext& context, const std::string& name, std::uint64_t size,
                          const Collection* entry, const Feed* own, std::string maker) {
  region::check_name(name, "a region's name");
  const FeedOwner owner = entry == nullptr ? FeedOwner() : FeedOwner::of(*entry);
  RegionPtr region = context.catalog.find(name);
  if (!region) {
    const region::Spec spec{name, std::max<std::uint64_t>(size, 1), ZAP_REGION_VERSIONED, {}};
    region = co_await context.catalog.create(spec, maker);
    region->give_to_feed(owner, context.rights.of(name, owner));
    co_return region;
  }
  auto* versions = region->backing_as<VersionedBacking>();
  if (versions == nullptr) {
    throw Failure(ZAP_ERR_EXISTS, "the region '{}' exists, and is not versioned", name);
  }
  if (context.catalog.describe(*region, 0).replicas > 1) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' has replicas, and so cannot be collected", name);
  }
  if (!context.catalog.is_served(*region) && own == nullptr && !region->is_declared()) {
    throw Failure(ZAP_ERR_BUSY, "'{}' is not served by this member of the cluster", name);
  }
  check_may_take(*region, *versions, owner, entry, own);
  if (region->feed_owner() != nullptr) {
    versions->set_slot_size(size == 0 ? region->size() : size);
    region->give_to_feed(owner, context.rights.of(name, owner));
  } else if (size > region->size()) {
    throw region::too_long(name, size, region->size());
  }
  co_return region;
}

}  // namespace libzap::daemon
