#include "daemon/cluster/changes.hpp"

#include "daemon/store/backing/kinds.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using region::Method;
using Decision = Directory::Decision;

std::uint64_t holders_for(const region::Spec& spec) {
  return std::max({spec.replicas, spec.shards, std::uint64_t{1}});
}

std::uint64_t whole_charge(const region::Spec& spec) {
  const std::uint64_t replicas = std::max(spec.replicas, std::uint64_t{1});
  return std::min(initial_charge(spec), UINT64_MAX / replicas) * replicas;
}

Failure exists(const std::string& name) {
  return {ZAP_ERR_EXISTS, "the region '{}' already exists", name};
}

Failure gone(const std::string& name) {
  return {ZAP_ERR_REMOTE_MAP, "the region '{}' has just been removed or renamed", name};
}

Failure lack_of_room(const Placement& placement, std::size_t found) {
  const std::uint64_t wanted = holders_for(placement.spec);
  const std::string room = format_size(placement.charge_of(found));
  if (wanted == 1) {
    return {ZAP_ERR_RESOURCE, "no member has room for the {} of '{}'; see zapctl members", room,
            placement.name()};
  }
  return {ZAP_ERR_RESOURCE,
          "the {} {} of '{}' need as many members, each with room for {}, and there {} {}; see "
          "zapctl members",
          wanted,
          placement.is_sharded() ? "shards" : "replicas",
          placement.name(),
          room,
          found == 1 ? "is" : "are",
          found};
}

}  // namespace

void check_spread(const region::Spec& spec) {
  constexpr std::uint64_t kMostReplicas = 16;
  constexpr std::uint64_t kMostShards = 64;
  const auto refuse = [](const char* cause) { throw Failure(ZAP_ERR_PARAMETER, "{}", cause); };
  const bool is_versioned = (spec.flags & ZAP_REGION_VERSIONED) != 0;
  if (spec.replicas > 1 && spec.shards > 1) {
    refuse("a region cannot have both replicas and shards");
  }
  if (spec.replicas > 1 && !is_versioned) {
    refuse("a raw region cannot have replicas; make it versioned");
  }
  if (spec.shards > 1 && is_versioned) {
    refuse("a versioned region cannot have shards");
  }
  if (spec.shards > 1 && (spec.flags & ZAP_REGION_PERSIST) != 0) {
    refuse("a region with shards cannot persist; use zapctl backup");
  }
  if (spec.replicas > kMostReplicas || spec.shards > kMostShards) {
    throw Failure(ZAP_ERR_PARAMETER, "a region can have at most {} replicas or {} shards",
                  kMostReplicas, kMostShards);
  }
  if (spec.shards > 1 && spec.size < spec.shards * region::kStripeSize) {
    throw Failure(ZAP_ERR_PARAMETER, "a region with {} shards must have at least {}", spec.shards,
                  format_size(spec.shards * region::kStripeSize));
  }
}

// A space's quota is for the whole cluster, and counts every replica.
void Changes::check_quota(const region::Spec& spec) const {
  const std::vector<Space>& spaces = context_.catalog.usage().spaces();
  const Space* space = space_of(spaces, spec.name);
  if (space == nullptr || (!space->memory && !space->regions)) {
    return;
  }
  Usage usage(Config::Limits{UINT64_MAX, 0, UINT64_MAX, {}});
  usage.set_spaces(spaces);
  const std::string start = space->pattern.substr(0, space->pattern.find('*'));
  const std::map<std::string, Placement>& regions = context_.directory.regions();
  for (auto each = regions.lower_bound(start);
       each != regions.end() && each->first.starts_with(start); ++each) {
    usage.count(each->first, whole_charge(each->second.spec));
  }
  usage.add(spec.name, whole_charge(spec), Usage::Quota::kEnforced);
}

// It waits while a region of that name is being made, so a caller that hears "exists" can open it.
Task<> Changes::claim_name(const Placement& placement) {
  const std::string& name = placement.name();
  Directory& directory = context_.directory;
  const Directory::Edit claim = [&](Placement& edited) {
    if (edited.id != 0) {
      return Decision::kKeep;
    }
    check_quota(placement.spec);
    edited = placement;
    return Decision::kPut;
  };
  while (true) {
    co_await context_.refresh(name);
    co_await directory.update(name, claim, context_.deadline());
    const Placement* found = directory.find(name);
    if (found != nullptr && found->id == placement.id) {
      co_return;
    }
    if (found != nullptr && (!found->is_being_made() || !placement.is_being_made())) {
      throw exists(name);
    }
    co_await reconciler_.settle(name);  // which clears a record that its maker has abandoned
    co_await context_.etcd.pause(20ms);
  }
}

Task<> Changes::on_place(PlaceRequest request) {
  co_await context_.directory.await_revision(request.copy.revision, context_.deadline());
  const Placement* placement = context_.directory.find(request.copy.name);
  const bool needs_vetting = placement != nullptr && !placement->entry.holder.member.empty();
  if (needs_vetting) {
    co_await reconciler_.settle(request.copy.name);
  }
  {
    const Reconciler::NameLock held = co_await reconciler_.lock(request.copy.name);
    co_await receiver_.place(request);
  }
  reconciler_.look_at(request.copy.name);
  if (needs_vetting) {  // of a new copy, while it is still empty
    co_await reconciler_.settle(request.copy.name);
  }
}

// A member that has refused is not asked again.
Task<Holder> Changes::place_share(const Placement& placement, const std::vector<Holder>& chosen,
                                  std::map<std::string, Failure>& refusals) {
  for (const Holder& candidate : context_.candidates(placement, chosen.size(), chosen)) {
    if (refusals.contains(candidate.member)) {
      continue;
    }
    const Directory::Edit announce = [&](Placement& edited) {
      if (edited.id != placement.id) {
        throw gone(placement.name());
      }
      const bool is_new = !edited.has_other(candidate.member);
      edited.add_other(candidate.member);
      return is_new ? Decision::kPut : Decision::kKeep;
    };
    co_await context_.directory.update(placement.name(), announce, context_.deadline());
    const PlaceRequest request{{placement.name(), placement.id, context_.directory.revision()},
                               chosen.size()};
    Task<> placing =
        candidate == context_.self
            ? on_place(request)
            : context_.links.call(candidate.member, Method::kPlace, region::encode(request));
    const Outcome failure = co_await outcome_of(std::move(placing));
    if (!failure) {
      co_return candidate;
    }
    refusals.emplace(candidate.member, *failure);
  }
  throw refusals.empty() ? lack_of_room(placement, chosen.size()) : refusals.begin()->second;
}

Task<> Changes::place_all(const Placement& placement) {
  std::vector<Holder> chosen;
  std::map<std::string, Failure> refusals;
  while (chosen.size() < holders_for(placement.spec)) {
    const Holder next = co_await place_share(placement, chosen, refusals);
    chosen.push_back(next);
  }
  if (placement.is_replicated()) {  // the primary has all the traffic
    const auto primaries_of = [this](const Holder& holder) {
      return context_.directory.load_of(holder.member).primaries;
    };
    std::ranges::rotate(chosen, std::ranges::min_element(chosen, {}, primaries_of));
  }
  const Directory::Edit finish = [&](Placement& edited) {
    if (edited.id != placement.id) {
      throw gone(placement.name());
    }
    if (!edited.is_being_made()) {
      return Decision::kKeep;
    }
    edited.set_holders(chosen);
    edited.tenure = {};
    return Decision::kPut;
  };
  co_await context_.directory.update(placement.name(), finish, context_.deadline());
}

// The name is taken first, by a record without holders, so that one of several makers wins.
Task<> Changes::create(region::Spec spec, std::string owner) {
  context_.require_contact();
  if (spec.name == kDefaultRegion) {
    throw exists(spec.name);
  }
  Placement placement{std::move(spec), region::random_id(), std::move(owner)};
  placement.tenure = context_.own_tenure();
  std::vector<Holder> likely;
  for (std::vector<Holder> best;
       likely.size() < holders_for(placement.spec) &&
       !(best = context_.candidates(placement, likely.size(), likely)).empty();) {
    placement.add_other(likely.emplace_back(best.front()).member);
  }
  reconciler_.being_made.insert(placement.id);
  Outcome failure = co_await outcome_of(claim_name(placement));
  if (!failure && likely.size() < holders_for(placement.spec)) {
    failure = lack_of_room(placement, likely.size());
  }
  if (!failure) {
    failure = co_await outcome_of(place_all(placement));
  }
  reconciler_.being_made.erase(placement.id);
  if (failure && failure->status() == ZAP_ERR_FLUSH) {
    reconciler_.look_at(placement.name());
  } else if (failure) {
    co_await outcome_of(reconciler_.settle(placement.name()));
  } else {
    co_await outcome_of(settle(placement.name()));
  }
  throw_if(failure);
}

Task<> Changes::enter(RegionPtr region) {
  const Placement placement = reconciler_.placement_for(*region);
  co_await claim_name(placement);
  reconciler_.look_at(region->name());
}

Task<> Changes::on_settle(CopyRequest request) {
  co_await context_.directory.await_revision(request.revision, context_.deadline());
  co_await reconciler_.settle(request.name);
}

// One that is away follows the record when it returns.
Task<> Changes::settle_holders(std::string name, std::vector<Holder> holders) {
  const std::string request = region::encode(CopyRequest{name, 0, context_.directory.revision()});
  TaskGroup steps(context_.scheduler);
  for (const Holder& holder : holders) {
    if (holder == context_.self) {
      steps.spawn(reconciler_.settle(name));
    } else if (context_.directory.is_present(holder)) {
      steps.spawn(context_.links.call(holder.member, Method::kSettle, request));
    }
  }
  co_await steps.join();
}

Task<> Changes::settle(std::string name) {
  co_await reconciler_.settle(name);
  if (const Placement* placement = context_.directory.find(name)) {
    co_await settle_holders(name, placement->holders);
  }
}

Task<> Changes::await_replicas(std::string name) {
  co_await outcome_of(reconciler_.settle(name));
  while (const RegionPtr region = context_.catalog.find(name)) {
    const CopyPtr copy = context_.copy_of(region);
    if (!copy->is_being_sent || !copy->fault.empty()) {
      break;
    }
    co_await context_.etcd.pause(10ms);
    co_await outcome_of(reconciler_.settle(name));
  }
}

Task<> Changes::strike(std::string name, std::uint64_t id) {
  context_.require_contact();
  std::vector<Holder> holders;
  const Directory::Edit erase = [&](Placement& edited) {
    if (edited.id != id) {
      return Decision::kKeep;
    }
    holders = edited.holders;
    return Decision::kErase;
  };
  co_await context_.directory.update(name, erase, context_.deadline());
  std::erase(holders, context_.self);
  co_await outcome_of(settle_holders(name, std::move(holders)));
}

Task<> Changes::on_remove(CopyRequest request) {
  co_await context_.directory.await_revision(request.revision, context_.deadline());
  co_await context_.catalog.await_name(request.name);
  const RegionPtr region = context_.catalog.find(request.name);
  if (region && region->id() == request.id) {
    co_await context_.catalog.remove(region);
  } else {
    co_await strike(request.name, request.id);
  }
}

// The first holder knows whether the region may be removed. A region that has lost that holder can
// always be removed.
Task<bool> Changes::remove(std::string name) {
  Directory& directory = context_.directory;
  co_await context_.refresh(name);
  const Placement* placement = directory.find(name);
  if (placement == nullptr || placement->is_being_made()) {
    co_return false;
  }
  const CopyRequest request{name, placement->id, placement->revision};
  const Holder first = placement->holders.front();
  if (first != context_.self && directory.is_present(first)) {
    co_await context_.links.call(first.member, Method::kRemoveFor, region::encode(request));
    co_await outcome_of(directory.catch_up(name));
  } else if (first == context_.self || directory.has_ended(placement->tenure)) {
    co_await on_remove(request);
  } else {
    throw Failure(ZAP_ERR_ROUTE, "'{}' is between two primaries", name);
  }
  co_return true;
}

Task<> Changes::rename(RegionPtr region, std::string new_name) {
  const std::string name = region->name();
  co_await context_.refresh(new_name);
  const std::vector<Space>& spaces = context_.catalog.usage().spaces();
  std::vector<Holder> holders;
  const Directory::Edit move = [&](Placement& edited) {
    if (const Placement* there = context_.directory.find(new_name)) {
      return there->id == region->id() && !holders.empty() ? Decision::kKeep
                                                           : throw exists(new_name);
    }
    if (edited.id != region->id()) {
      throw gone(name);
    }
    context_.catalog.check_name_is_free(new_name);
    edited.spec.name = new_name;
    if (space_of(spaces, name) != space_of(spaces, new_name)) {
      check_quota(edited.spec);
    }
    holders = edited.holders;
    return Decision::kPut;
  };
  co_await context_.directory.update(name, move, context_.deadline());
  const Outcome failure = co_await outcome_of(settle_holders(name, holders));
  if (failure) {
    throw Failure(failure->status(), "'{}' is now '{}', but {}", name, new_name, failure->what());
  }
}

Task<> Changes::change_rights(RegionPtr region,
                              const std::function<void(region::Rights&)>& change) {
  const std::string name = region->name();
  co_await context_.refresh(name);
  const Directory::Edit edit = [&](Placement& edited) {
    if (edited.id != region->id()) {
      throw gone(name);
    }
    change(edited.spec.rights);
    return Decision::kPut;
  };
  co_await context_.directory.update(name, edit, context_.deadline());
  const Outcome failure = co_await outcome_of(settle(name));
  if (failure) {
    throw Failure(failure->status(), "'{}' has its new rights, but {}", name, failure->what());
  }
}

}  // namespace libzap::daemon
