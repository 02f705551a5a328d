// What the reconciler does about one name, by this member's part in it.
#include "daemon/cluster/reconciler.hpp"

namespace libzap::daemon {
namespace {

using Decision = Directory::Decision;

// Whether this member's configuration, or its feed, decides about the region.
bool is_own(const Copy& copy) {
  return copy.region->is_declared() || copy.region->feed_owner() != nullptr ||
         (copy.versions() != nullptr && copy.versions()->source().is_collected);
}

bool are_same(const region::Rights& one, const region::Rights& other) {
  return one.readers == other.readers && one.writers == other.writers;
}

}  // namespace

Placement Reconciler::placement_for(const Region& region) const {
  Placement placement{region.header().spec, region.id(), region.owner(), 1, {context_.self}};
  placement.spec.rights = region.rights();
  placement.is_declared = region.is_declared();
  placement.has_configured_rights = region.is_declared() || region.feed_owner() != nullptr;
  return placement;
}

// It changes nothing if the record is no longer as it was seen.
Task<> Reconciler::replace(const Placement& seen, Placement next, Decision decision) {
  const Directory::Edit edit = [&](Placement& placement) {
    const bool is_as_seen = std::exchange(placement, next).revision == seen.revision;
    return is_as_seen ? decision : Decision::kKeep;
  };
  co_await context_.directory.update(seen.name(), edit, context_.deadline());
}

bool Reconciler::have_all_restarted(const Placement& placement) const {
  return std::ranges::all_of(placement.holders, [this](const Holder& holder) {
    return context_.directory.has_restarted(holder);
  });
}

Task<Reconciler::Next> Reconciler::step(const std::string& name) {
  const Directory& directory = context_.directory;
  if (name == kDefaultRegion || !context_.membership.has_contact()) {
    co_return name == kDefaultRegion ? Next::kNever : Next::kSoon;
  }
  const RegionPtr region = context_.catalog.find(name);
  if (!region) {
    const Placement* placement = directory.find(name);
    if (placement == nullptr || context_.catalog.is_taken(name)) {
      co_return context_.catalog.is_taken(name) ? Next::kSoon : Next::kNever;
    }
    co_return co_await step_without_copy(*placement);
  }
  const CopyPtr copy = context_.copy_of(region);
  if (!primary_.has_tenure(*copy)) {
    primary_.end_term(*copy);
  }
  const Placement* placement = directory.find(region->id());
  if (placement == nullptr) {
    co_return co_await step_without_record(copy);
  }
  if (const std::string new_name = placement->name(); new_name != name) {
    if (const RegionPtr twin = context_.catalog.find(new_name);
        twin && twin->id() == region->id()) {
      co_await context_.catalog.remove_copy(region);  // it has been sent again, by its new name
      co_return Next::kNow;
    }
    co_await context_.catalog.rename(region, new_name, Usage::Quota::kIgnored);
    look_at(new_name);
    TaskGroup steps(context_.scheduler);
    context_.enforcer.enforce(region, steps);  // as the new name may be in another space
    co_await steps.join();
    co_return Next::kNow;
  }
  if (!placement->entry.holder.member.empty() &&
      std::ranges::count(placement->vetted, context_.self.member) == 0) {
    co_await vet(copy, *placement);
    co_return Next::kNow;
  }
  if (!is_own(*copy) && !placement->has_configured_rights &&
      !are_same(region->rights(), placement->spec.rights)) {
    co_await adopt_rights(region, placement->spec.rights);
    co_return Next::kNow;
  }
  copy->is_stray = !placement->index_of(context_.self.member);
  if (context_.own_index(*placement)) {
    co_return co_await step_as_holder(copy, *placement);
  }
  if (!copy->is_stray) {
    co_return co_await step_as_former_holder(copy, *placement);
  }
  co_return co_await step_as_stray(copy, *placement);
}

Task<> Reconciler::adopt_rights(RegionPtr region, region::Rights rights) {
  region->set_rights(std::move(rights));
  TaskGroup steps(context_.scheduler);
  context_.enforcer.enforce(region, steps);
  if (region->persists()) {
    steps.spawn(context_.checkpointer.sync(region));
  }
  co_await steps.join();
}

// A region whose last copy has gone is forgotten, as a single daemon forgets it at a restart. The
// record of a lost shard stays while another shard lives, so that its clients are told the cause.
Task<Reconciler::Next> Reconciler::step_without_copy(Placement placement) {
  const std::string& self = context_.self.member;
  if (placement.is_being_made()) {
    const bool is_abandoned = placement.tenure.member == self
                                  ? !being_made.contains(placement.id)
                                  : context_.directory.has_ended(placement.tenure);
    if (is_abandoned) {
      co_await replace(placement, placement, Decision::kErase);
    }
    co_return is_abandoned ? Next::kNow : Next::kLater;
  }
  if (!placement.index_of(self)) {
    co_return Next::kNever;
  }
  if (const RegionPtr renamed = context_.catalog.find(placement.id)) {
    look_at(renamed->name());
    co_return Next::kSoon;
  }
  const bool is_lost = have_all_restarted(placement);
  if (placement.is_sharded() ? !is_lost : !is_lost && !context_.own_index(placement)) {
    co_return Next::kLater;
  }
  Placement next = placement;
  next.drop(self);
  if (next.is_replicated() && !next.holders.empty()) {
    co_await replace(placement, next, Decision::kPut);
    co_return Next::kNow;
  }
  log::warn("'{}' is gone, as no member that had it has it any more", placement.name());
  co_await replace(placement, placement, Decision::kErase);
  co_return Next::kNow;
}

// The copy has been removed, is from before this member joined, or is unknown to an etcd that has
// lost its data.
Task<Reconciler::Next> Reconciler::step_without_record(CopyPtr copy) {
  const RegionPtr region = copy->region;
  const bool is_removed = context_.directory.removals().contains(region->id());
  if (is_removed && is_own(*copy)) {
    co_await context_.directory.forget_removal(region->id());
    co_return Next::kNow;
  }
  if (!is_removed && copy->is_stray && region->persists()) {
    copy->fault =
        fmt::format("'{}' is a stale copy of a region that etcd does not know", region->name());
    co_return Next::kLater;
  }
  const bool is_shard = region->header().spec.shards > 1;
  if (is_removed || copy->is_stray || (is_shard && !copy->last_listing)) {
    co_await context_.catalog.remove_copy(region);
    co_return Next::kNow;
  }
  const Placement* found = context_.directory.find(region->name());
  const Placement other = found == nullptr ? Placement{{region->name(), 0, 0, {}}} : *found;
  const bool was_only_here = other.holders.size() == 1 && other.index_of(context_.self.member);
  if (found == nullptr || (was_only_here && !context_.catalog.find(other.id))) {
    Placement next = entry_for(*copy);
    co_await replace(other, std::move(next), Decision::kPut);
    co_return Next::kNow;
  }
  if (other.is_being_made() || (was_only_here && context_.catalog.find(other.id))) {
    co_await step_without_copy(other);
    co_return Next::kSoon;
  }
  if (is_own(*copy)) {
    copy->fault = region->backing().has_content() || !region->is_declared()
                      ? fmt::format("'{}' is on the member '{}', so the one here is not served",
                                    region->name(), other.holders.front().member)
                      : "";
    co_return Next::kNever;
  }
  const std::string new_name = name_apart(other.name());
  co_await context_.catalog.rename(region, new_name, Usage::Quota::kIgnored);
  log::warn("the cluster has another region '{}', so the one here is now '{}'", other.name(),
            new_name);
  look_at(new_name);
  co_return Next::kNow;
}

// It leaves the others first, so that no sender enters it as a holder of what it has discarded.
Task<Reconciler::Next> Reconciler::step_as_stray(CopyPtr copy, Placement placement) {
  copy->last_listing.reset();
  copy->fault.clear();
  if (placement.is_being_made()) {
    co_return co_await step_without_copy(std::move(placement));
  }
  if (!placement.has_other(context_.self.member)) {
    co_await context_.catalog.remove_copy(copy->region);
    co_return Next::kNow;
  }
  if (copy->pushes > 0 || Clock::now() < copy->wanted_until ||
      (!context_.is_draining() && placement.is_replicated() &&
       sender_.missing_replicas(placement) > 0)) {
    co_return Next::kLater;
  }
  Placement next = placement;
  std::erase(next.others, context_.self.member);
  co_await replace(placement, std::move(next), Decision::kPut);
  co_return Next::kNow;
}

Task<Reconciler::Next> Reconciler::step_as_holder(CopyPtr copy, Placement placement) {
  copy->wanted_until = {};
  if (placement.is_replicated() || placement.is_sharded()) {
    copy->last_listing = std::make_unique<Placement>(placement);
  }
  if (placement.is_replicated() && !primary_.has_tenure(*copy)) {
    co_return co_await step_as_replica(copy, placement);
  }
  if (!placement.is_sharded()) {
    Placement next = placement;
    const Placement own = placement_for(*copy->region);
    next.spec = own.spec;
    next.is_declared = own.is_declared;
    next.has_configured_rights = own.has_configured_rights;
    if (next.text() != placement.text()) {
      co_await replace(placement, std::move(next), Decision::kPut);
      co_return Next::kNow;
    }
  }
  if (placement.is_replicated()) {
    co_return co_await step_as_primary(copy, placement);
  }
  if (context_.is_draining()) {
    co_return send(copy, placement);
  }
  copy->fault.clear();
  co_return Next::kNever;
}

// The first holder that is still there takes over, once the last primary has certainly stopped.
Task<Reconciler::Next> Reconciler::step_as_replica(CopyPtr copy, const Placement& placement) {
  const Directory& directory = context_.directory;
  copy->fault.clear();
  const Holder& first = *std::ranges::find_if(placement.holders, [&](const Holder& holder) {
    return holder == context_.self || !directory.is_gone(holder);
  });
  if (placement.holders.front() != context_.self && copy->pushes == 0 &&
      copy->versions()->version().length <= placement.spec.size) {
    // A want of memory must not keep it from taking over.
    const Outcome refusal =
        outcome_of([&] { copy->versions()->set_slot_size(placement.spec.size); });
    copy->fault = refusal ? refusal->what() : "";
  }
  if (first != context_.self) {
    co_return directory.is_present(first) ? Next::kNever : Next::kSoon;
  }
  if (placement.tenure.member != first.member && !directory.has_ended(placement.tenure)) {
    co_return Next::kSoon;
  }
  co_await primary_.begin_term(copy);
  co_return Next::kNow;
}

Task<Reconciler::Next> Reconciler::step_as_primary(CopyPtr copy, const Placement& placement) {
  const Directory& directory = context_.directory;
  if (copy->term == 0 || copy->registration != context_.membership.registration()) {
    co_await primary_.begin_term(copy);
    co_return Next::kNow;
  }
  const bool is_short = sender_.missing_replicas(placement) > 0;
  const auto is_surplus = [&](const Holder& holder) {
    const MemberRecord* record = directory.member(holder.member);
    return !is_short && record != nullptr && record->state == MemberRecord::State::kDraining;
  };
  for (const Holder& holder : std::span(placement.holders).subspan(1)) {
    if (const bool is_gone = directory.is_gone(holder); is_gone || is_surplus(holder)) {
      co_await primary_.drop(*copy, holder.member);
      if (is_gone) {
        log::warn("'{}' has lost its replica on '{}'", placement.name(), holder.member);
      }
      co_return Next::kNow;
    }
  }
  if (!std::ranges::all_of(placement.holders,
                           [&](const Holder& holder) { return directory.is_present(holder); })) {
    co_return Next::kSoon;
  }
  if (is_short) {
    co_return send(copy, placement);
  }
  if (placement.holders.size() > placement.spec.replicas && !is_surplus(context_.self)) {
    co_await primary_.drop(*copy, placement.holders.back().member);  // after an undone drain
    co_return Next::kNow;
  }
  if (is_surplus(context_.self)) {
    const AsyncMutex::Guard turn = co_await copy->commits.acquire();
    primary_.end_term(*copy);
    Placement next = placement;
    next.drop(context_.self.member);
    next.tenure = {};
    co_await replace(placement, std::move(next), Decision::kPut);
    co_return Next::kNow;
  }
  copy->fault.clear();
  co_return Next::kNever;
}

Reconciler::Next Reconciler::send(const CopyPtr& copy, const Placement& placement) {
  if (const std::string obstacle = sender_.obstacle(*copy, placement); !obstacle.empty()) {
    copy->fault = fmt::format("cannot copy '{}' to another member: {}", placement.name(), obstacle);
    return Next::kLater;
  }
  sender_.start(copy);
  return Next::kNever;
}

}  // namespace libzap::daemon
