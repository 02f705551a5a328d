// The calls that make, change and remove regions. Each needs the right to manage the name.
#include "daemon/cluster/answers.hpp"
#include "daemon/runtime/reserve.hpp"
#include "daemon/service/handlers.hpp"
#include "daemon/store/alterations.hpp"
#include "daemon/store/backing/kinds.hpp"
#include "support/units.hpp"

namespace libzap::daemon::handle {
namespace {

using Patterns = std::vector<std::string>;

constexpr std::string_view kCreateOrRemove = "create or remove regions";
constexpr std::string_view kChange = "change regions";

void check_size(std::uint64_t size) {
  if (size == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "a region must have at least 1 byte");
  }
}

void check_rights(const region::Rights& rights) {
  for (const Patterns* patterns : {&rights.readers, &rights.writers}) {
    for (const std::string& pattern : *patterns) {
      region::check_name(pattern, "an identity");
    }
  }
}

void check_may_create(const CallContext& daemon, const Peer& peer, const std::string& name) {
  daemon.access.require_manager(peer, name, kCreateOrRemove);
  daemon.access.require_writable();
  reserve::require();
}

region::Spec checked_spec(const CallContext& daemon, const Call& call) {
  daemon.access.require_manager_of_any(*call.peer, kCreateOrRemove);
  auto spec = call.decode<region::Spec>();
  check_may_create(daemon, *call.peer, spec.name);
  check_size(spec.size);
  initial_charge(spec);  // which refuses an unknown kind
  check_rights(spec.rights);
  check_spread(spec);
  if (spec.expire_ms != 0 && (std::cmp_less(spec.expire_ms, kShortestLifetime.count()) ||
                              std::cmp_greater(spec.expire_ms, kLongestLifetime.count()))) {
    throw Failure(ZAP_ERR_PARAMETER, "a region can expire after 1 second to 3650 days");
  }
  return spec;
}

// `action` is such as "resized".
RegionPtr find_to_change(const CallContext& daemon, const Peer& peer, region::Target target,
                         std::string_view action) {
  daemon.access.require_manager(peer, target.name, kChange);
  target.id = 0;  // a staged region cannot be changed
  RegionPtr region = daemon.access.find(peer, target, region::kReadWrite);
  if (region->is_declared() && region->name() != kDefaultRegion) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be {} here, as the configuration declares it",
                  region->name(), action);
  }
  Catalog::check_changeable(*region, action);
  return region;
}

RegionPtr find_to_change_rights(const CallContext& daemon, const Peer& peer,
                                const region::RightsRequest& request) {
  RegionPtr region = find_to_change(daemon, peer, request.target, "given other rights");
  check_rights(request.rights);
  if (request.rights.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "name at least one identity");
  }
  if (region->feed_owner() != nullptr) {
    throw Failure(ZAP_ERR_BUSY, "'{}' was collected, and so has its rights from the configuration",
                  region->name());
  }
  return region;
}

// `change` may be applied more than once.
Task<> change_rights(CallContext& daemon, RegionPtr region,
                     const std::function<void(region::Rights&)>& change) {
  region::Rights rights = region->rights();
  change(rights);
  if (encode(rights).size() > region::kLongestRequest / 2) {  // a restore must be able to name all
    throw Failure(ZAP_ERR_PARAMETER, "'{}' would have over {} of rights; use patterns",
                  region->name(), format_size(region::kLongestRequest / 2));
  }
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->changes().change_rights(region, change);
    co_return;
  }
  region->set_rights(std::move(rights));
  TaskGroup steps(daemon.scheduler);
  daemon.enforcer.enforce(region, steps);
  if (region->persists()) {
    steps.spawn(daemon.checkpointer.sync(region));
  }
  const Outcome failure = co_await outcome_of(steps.join());
  if (failure) {
    throw Failure(failure->status(), "'{}' has its new rights, but {}", region->name(),
                  failure->what());
  }
}

void check_effective(const Policy& policy, const region::Rights& rights) {
  const std::optional<Proofs>& proofs = policy.proofs();
  if (!proofs) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION,
                  "the daemon has no auth section, so rights would have no effect");
  }
  for (const Patterns* patterns : {&rights.readers, &rights.writers}) {
    for (const std::string& pattern : *patterns) {
      if (const std::string cause = proofs->obstacle(pattern); !cause.empty()) {
        throw Failure(ZAP_ERR_REMOTE_OPERATION, "no client can prove to be '{}': {}", pattern,
                      cause);
      }
    }
  }
}

void add_missing(Patterns& to, const Patterns& patterns) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::count(to, pattern) == 0) {
      to.push_back(pattern);
    }
  }
}

void refuse_shards(const Region& region, std::string_view action) {
  if (region.header().spec.shards > 1) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' has shards, and so cannot be {}", region.name(),
                  action);
  }
}

// The regions that match, but for the declared ones and those that the peer cannot see.
Task<std::vector<std::string>> find_matching(CallContext& daemon, const Peer& peer,
                                             const std::string& pattern) {
  std::vector<std::string> names;
  if (daemon.cluster == nullptr) {
    daemon.catalog.visit_after("", [&](const RegionPtr& region) {
      if (matches_name(pattern, region->name()) && !region->is_declared() &&
          daemon.access.access(peer, *region) != 0) {
        names.push_back(region->name());
      }
      return true;
    });
    co_return names;
  }
  const AccessTo access_to = [&](const Placement& placement) {
    return matches_name(pattern, placement.name()) && !placement.is_declared
               ? daemon.access.access(peer, placement.spec)
               : 0;
  };
  for (bool has_more = true; has_more;) {
    const std::string after = names.empty() ? "" : names.back();
    const auto page = co_await list_recorded(daemon.cluster->context(), after, access_to);
    std::ranges::transform(page, std::back_inserter(names), &region::Description::name);
    has_more = page.size() >= region::kPageLength;
  }
  co_return names;
}

// Returns false if there is no such region.
Task<bool> remove_named(CallContext& daemon, const std::string& name) {
  if (daemon.cluster != nullptr && name != kDefaultRegion) {
    co_return co_await daemon.cluster->changes().remove(name);
  }
  RegionPtr region = daemon.catalog.find(name);
  const bool is_there = region != nullptr;
  if (is_there) {
    co_await daemon.catalog.remove(std::move(region));
  }
  co_return is_there;
}

}  // namespace

Reply create(CallContext& daemon, Call& call) {
  const region::Spec spec = checked_spec(daemon, call);
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->changes().create(spec, call.peer->identity.name);
  } else if (spec.replicas > 1 || spec.shards > 1) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{} need a cluster, and this daemon is not in one",
                  spec.replicas > 1 ? "replicas" : "shards");
  } else {
    co_await daemon.catalog.create(spec, call.peer->identity.name);
  }
  log::info("{} created '{}', of {}", call.peer->text(), spec.name, format_size(spec.size));
  co_return "";
}

Reply stage(CallContext& daemon, Call& call) {
  region::Spec spec = checked_spec(daemon, call);
  spec.shards = 0;
  co_await daemon.catalog.await_name(spec.name);
  const RegionPtr region = co_await daemon.catalog.prepare(spec, call.peer->identity.name);
  const Outcome failure = outcome_of([&] {
    require_stage(call);
    daemon.catalog.stage(region, call.peer.get());
  });
  if (failure) {
    co_await daemon.catalog.discard(region);
    throw_if(failure);
  }
  co_return encode(region::Target{spec.name, region->id()});
}

Reply admit(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::AdmitRequest>();
  daemon.access.require_manager(*call.peer, request.target.name, kCreateOrRemove);
  const RegionPtr region = daemon.catalog.find_staged(request.target, call.peer.get());
  if (!region) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "this connection has not staged '{}'", request.target.name);
  }
  if (auto* versions = region->backing_as<VersionedBacking>()) {
    versions->relabel(request.version);
  }
  const Outcome failure = co_await outcome_of(daemon.catalog.admit(region));
  if (failure) {  // which has discarded the region, so no other member can take the call
    throw Failure(failure->status() == ZAP_ERR_ROUTE ? ZAP_ERR_HOST_UNREACHABLE : failure->status(),
                  "{}", failure->what());
  }
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->changes().await_replicas(region->name());
  }
  log::info("{} restored '{}', of {}", call.peer->text(), region->name(),
            format_size(region->size()));
  co_return "";
}

Reply remove(CallContext& daemon, Call& call) {
  daemon.access.require_manager_of_any(*call.peer, kCreateOrRemove);
  const auto target = call.decode<region::Target>();
  daemon.access.require_manager(*call.peer, target.name, kCreateOrRemove);
  if (const RegionPtr staged = daemon.catalog.find_staged(target, call.peer.get())) {
    co_await daemon.catalog.discard(staged);
    co_return "";
  }
  if (target.id != 0) {
    std::ignore = daemon.access.find(*call.peer, target, 0);  // which checks the id
  }
  const bool was_there = co_await remove_named(daemon, target.name);
  if (!was_there) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "there is no region '{}'", target.name);
  }
  log::info("{} removed '{}'", call.peer->text(), target.name);
  co_return "";
}

Reply remove_matching(CallContext& daemon, Call& call) {
  const Peer& peer = *call.peer;
  daemon.access.require_manager_of_any(peer, kCreateOrRemove);
  const auto pattern = call.decode<std::string>();
  region::check_name(pattern, "a pattern");
  if (daemon.cluster != nullptr) {
    daemon.cluster->context().require_contact();
  }
  const std::vector<std::string> chosen = co_await find_matching(daemon, peer, pattern);
  for (const std::string& name : chosen) {
    daemon.access.require_manager(peer, name, kCreateOrRemove);
  }
  std::uint64_t removed = 0;
  Outcome first_failure;
  for (const std::string& name : chosen) {
    try {
      const bool was_there = co_await remove_named(daemon, name);
      removed += was_there ? 1U : 0U;
    } catch (const std::exception&) {
      first_failure = first_failure.value_or(current_failure());
    }
  }
  log::info("{} removed {} regions that match '{}'", peer.text(), removed, pattern);
  if (first_failure) {
    const zap_err_t status = first_failure->status();
    throw Failure(status == ZAP_ERR_ROUTE ? ZAP_ERR_HOST_UNREACHABLE : status,
                  "{} of {} regions were removed; {}", removed, chosen.size(),
                  first_failure->what());
  }
  co_return region::encode(removed);
}

Reply resize(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::ResizeRequest>();
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->context().refresh(request.target.name);
  }
  const RegionPtr region = find_to_change(daemon, *call.peer, request.target, "resized");
  check_size(request.size);
  refuse_shards(*region, "resized");
  const std::function<void()> moved = [&] { daemon.enforcer.tell_of_move(*region); };
  Task<> resizing = resize_region(daemon.checkpointer, region, request.size, moved);
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->resize(region, request.size, std::move(resizing));
  } else {
    co_await std::move(resizing);
  }
  log::info("{} resized '{}' to {}", call.peer->text(), region->name(), format_size(request.size));
  co_return "";
}

// The new name may be in another space, and so give other rights.
Reply rename(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::NamingRequest>();
  daemon.access.require_manager(*call.peer, request.new_name, kChange);
  const RegionPtr region = find_to_change(daemon, *call.peer, request.target, "renamed");
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->changes().rename(region, request.new_name);
  } else {
    TaskGroup steps(daemon.scheduler);
    steps.add_failure(co_await outcome_of(daemon.catalog.rename(region, request.new_name)));
    daemon.enforcer.enforce(region, steps);
    co_await steps.join();
  }
  log::info("{} renamed '{}' to '{}'", call.peer->text(), request.target.name, request.new_name);
  co_return "";
}

Reply copy(CallContext& daemon, Call& call) {
  auto request = call.decode<region::NamingRequest>();
  check_may_create(daemon, *call.peer, request.new_name);
  request.target.id = 0;
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->context().refresh(request.new_name);
  }
  const RegionPtr original = daemon.access.find(*call.peer, request.target, ZAP_ACCESS_READ);
  refuse_shards(*original, "copied");
  co_await copy_region(daemon.catalog, original, request.new_name, call.peer->identity.name);
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->changes().await_replicas(request.new_name);
  }
  log::info("{} copied '{}' to '{}'", call.peer->text(), request.target.name, request.new_name);
  co_return "";
}

Reply grant(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::RightsRequest>();
  const RegionPtr region = find_to_change_rights(daemon, *call.peer, request);
  check_effective(daemon.access.policy(), request.rights);
  const std::function<void(region::Rights&)> add = [&](region::Rights& rights) {
    add_missing(rights.readers, request.rights.readers);
    add_missing(rights.writers, request.rights.writers);
  };
  co_await change_rights(daemon, region, add);
  log::info("{} granted rights to '{}'", call.peer->text(), region->name());
  co_return "";
}

Reply revoke(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::RightsRequest>();
  const RegionPtr region = find_to_change_rights(daemon, *call.peer, request);
  for (const std::string& pattern : request.rights.readers) {
    if (std::ranges::count(region->rights().readers, pattern) +
            std::ranges::count(region->rights().writers, pattern) ==
        0) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION,
                    "'{}' is not among the readers or writers of '{}'; see zapctl stat", pattern,
                    region->name());
    }
  }
  const std::function<void(region::Rights&)> take_out = [&](region::Rights& rights) {
    for (const std::string& pattern : request.rights.readers) {
      std::erase(rights.readers, pattern);
      std::erase(rights.writers, pattern);
    }
  };
  co_await change_rights(daemon, region, take_out);
  log::info("{} revoked rights to '{}'", call.peer->text(), region->name());
  co_return "";
}

}  // namespace libzap::daemon::handle
