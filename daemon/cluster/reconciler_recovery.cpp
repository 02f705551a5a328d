// How the reconciler finds the newest copy, after all holders have restarted or etcd has lost a
// record.
#include "daemon/cluster/reconciler.hpp"
#include "daemon/store/alterations.hpp"

namespace libzap::daemon {
namespace {

using Decision = Directory::Decision;

std::pair<std::uint64_t, std::uint64_t> version_of(const Recovery& recovery) {
  return {recovery.generation, recovery.time_ms};
}

}  // namespace

// This member's knowledge may be stale. So the replicas count as restarted, which makes them
// compare their versions, and a checkpoint elsewhere is vetted before it is discarded.
Placement Reconciler::entry_for(const Copy& copy) const {
  Placement placement = copy.last_listing ? *copy.last_listing : placement_for(*copy.region);
  if (placement.is_replicated()) {
    std::ranges::for_each(placement.holders, [](Holder& holder) { holder.run = 0; });
    placement.tenure = {};
    placement.recoveries.clear();
  }
  if (copy.region->persists()) {
    placement.entry = recovery_of(copy);
    placement.vetted.clear();
    std::ranges::transform(placement.holders, std::back_inserter(placement.vetted),
                           &Holder::member);
  }
  return placement;
}

Recovery Reconciler::recovery_of(const Copy& copy) const {
  const region::Version own =
      copy.versions() != nullptr ? copy.versions()->version() : region::Version();
  return {context_.self, own.generation, own.time_ms};
}

Task<> Reconciler::vet(CopyPtr copy, Placement placement) {
  const bool may_be_newer = copy->versions() != nullptr
                                ? version_of(recovery_of(*copy)) > version_of(placement.entry)
                                : copy->region->backing().has_content();
  if (may_be_newer && !copy->is_set_aside) {
    const std::string name = name_apart(placement.name());
    co_await copy_region(context_.catalog, copy->region, name, placement.owner);
    copy->is_set_aside = true;
    log::error(
        "etcd did not know '{}', and the member '{}' has entered it. The copy here may be newer, "
        "and "
        "so is kept as '{}'",
        placement.name(), placement.entry.holder.member, name);
  }
  Placement next = placement;
  next.vetted.push_back(context_.self.member);
  co_await replace(placement, std::move(next), Decision::kPut);
}

std::string Reconciler::name_apart(const std::string& name) const {
  std::string apart = fmt::format("{}@{}", name, context_.self.member);
  region::check_name(apart, "its name with that of this member");
  return apart;
}

// The copy is from a checkpoint. It counts only once no holder can have anything newer in memory.
// Each holder then notes what it has, and the last to do so names the newest.
Task<Reconciler::Next> Reconciler::step_as_former_holder(CopyPtr copy, Placement placement) {
  const auto is_current = [this](const Recovery& each) {
    return context_.directory.is_present(each.holder);
  };
  Placement next = placement;
  std::erase_if(next.recoveries, std::not_fn(is_current));
  if (!have_all_restarted(placement) ||
      std::ranges::count(next.recoveries, context_.self, &Recovery::holder) > 0) {
    co_return Next::kLater;
  }
  next.recoveries.push_back(recovery_of(*copy));
  if (next.recoveries.size() == next.holders.size()) {
    next.set_holders({std::ranges::max_element(next.recoveries, {}, version_of)->holder});
    next.tenure = {};
  }
  co_await replace(placement, std::move(next), Decision::kPut);
  co_return Next::kNow;
}

}  // namespace libzap::daemon
