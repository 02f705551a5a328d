#include "daemon/cluster/answers.hpp"

#include <nlohmann/json.hpp>

#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using Json = nlohmann::ordered_json;

// Each member names those that follow it, which spreads the clients over all.
std::vector<region::Member> other_members(const ClusterContext& context, bool wants_all) {
  constexpr std::size_t kFew = 4;
  const std::map<std::string, MemberRecord>& members = context.directory.members();
  std::vector<region::Member> others;
  auto next = members.upper_bound(context.self.member);
  for (std::size_t left = members.size(); left > 0 && (wants_all || others.size() < kFew); --left) {
    const MemberRecord& record = (next = next == members.end() ? members.begin() : next)++->second;
    if (record.state != MemberRecord::State::kLeaving) {
      others.push_back(record.member);
    }
  }
  return others;
}

// This member comes first, as its client has chosen it.
region::Member member_with_room(const ClusterContext& context, const region::Spec& spec) {
  const Placement wanted{spec};
  const std::vector<Holder> candidates = context.candidates(wanted, 0, {});
  if (candidates.empty()) {
    throw Failure(ZAP_ERR_RESOURCE, "no member has room for the {} of '{}'; see zapctl members",
                  format_size(wanted.charge_of(0)), spec.name);
  }
  const bool has_room = std::ranges::count(candidates, context.self) > 0;
  return context.directory.member((has_room ? context.self : candidates.front()).member)->member;
}

// Why no member serves that shard, or the region, or "".
std::string why_unavailable(const Directory& directory, const Placement& placement,
                            std::size_t shard) {
  const Holder& holder = placement.holders[shard];
  if (directory.is_present(holder)) {
    return "";
  }
  if (placement.is_sharded()) {
    return fmt::format("shard {} of '{}' {} the member '{}'{}", shard, placement.name(),
                       directory.has_restarted(holder) ? "was lost at a restart of" : "is on",
                       holder.member, directory.has_restarted(holder) ? "" : ", which is away");
  }
  const auto is_present = [&](const Holder& each) { return directory.is_present(each); };
  if (std::ranges::any_of(placement.holders, is_present)) {
    return fmt::format(
        "'{}' has lost its primary, the member '{}', and no replica has taken over yet",
        placement.name(), holder.member);
  }
  const auto away = std::ranges::find_if(placement.holders, [&](const Holder& each) {
    return directory.member(each.member) == nullptr;
  });
  return away == placement.holders.end()
             ? fmt::format("'{}' is on the member '{}', which has just restarted", placement.name(),
                           holder.member)
             : fmt::format("'{}' is on the member '{}', which is away", placement.name(),
                           away->member);
}

region::Location holder_of(const ClusterContext& context, const Placement& placement,
                           std::size_t shard) {
  const Directory& directory = context.directory;
  if (shard >= (placement.is_sharded() ? placement.holders.size() : 1)) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' has no shard {}", placement.name(), shard);
  }
  const Holder& holder = placement.holders[shard];
  if (holder == context.self) {
    return {context.membership.record().member};
  }
  if (const std::string cause = why_unavailable(directory, placement, shard); !cause.empty()) {
    if (placement.is_sharded() && directory.has_restarted(holder)) {
      throw Failure(ZAP_ERR_REMOTE_MAP, "{}", cause);
    }
    return {.cause = cause};
  }
  return {directory.member(holder.member)->member};
}

// The directory may be a moment behind a change that the client has made through another member.
Task<region::Location> find_member(ClusterContext& context, const region::LocateRequest& request) {
  const region::Target& target = request.target;
  const std::string& name = target.name.empty() ? request.spec.name : target.name;
  const auto is_wanted = [&](const Placement* placement) {
    return placement != nullptr && !placement->is_being_made() &&
           (target.id == 0 || target.id == placement->id);
  };
  if (!is_wanted(context.directory.find(name))) {
    co_await context.refresh(name);
  }
  const Placement* placement = context.directory.find(name);
  if (is_wanted(placement)) {
    co_return holder_of(context, *placement, target.shard);
  }
  if (target.name.empty()) {
    co_return region::Location{member_with_room(context, request.spec)};
  }
  if (target.id != 0) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been {} since it was opened", name,
                  placement != nullptr ? "made anew, or smaller," : "removed, renamed or lost");
  }
  throw Failure(ZAP_ERR_REMOTE_MAP, "there is no region '{}'", name);
}

region::Description describe(const Directory& directory, const Placement& placement,
                             unsigned access) {
  region::Description description;
  description.name = placement.name();
  description.size = placement.spec.size;
  description.flags = placement.spec.flags;
  description.access = access;
  description.id = description.series = placement.id;
  description.expire_ms = description.own_expire_ms = placement.spec.expire_ms;
  description.owner = placement.owner;
  description.rights = placement.spec.rights;
  description.stale_cause = why_unavailable(directory, placement, 0);
  describe_spread(placement, description);
  return description;
}

Task<std::vector<Placement>> page_after(ClusterContext& context, const std::string& after) {
  if (context.membership.has_contact()) {
    try {
      std::vector<Placement> page = co_await context.directory.read_after(after);
      co_return page;
    } catch (const Failure& failure) {
      log::debug("{}", failure.what());
    }
  }
  if (!context.directory.is_loaded()) {
    context.require_contact();
  }
  const std::map<std::string, Placement>& regions = context.directory.regions();
  std::vector<Placement> page;
  for (auto each = regions.upper_bound(after);
       each != regions.end() && page.size() < region::kPageLength; ++each) {
    page.push_back(each->second);
  }
  co_return page;
}

}  // namespace

Task<region::Location> locate(ClusterContext& context, region::LocateRequest request) {
  region::Location location;
  const std::string& name = request.target.name.empty() ? request.spec.name : request.target.name;
  if (name.empty() || name == kDefaultRegion) {
    location.member = context.membership.record().member;
  } else {
    location = co_await find_member(context, request);
  }
  location.others = other_members(context, request.wants_all != 0);
  location.is_current = context.membership.has_contact() ? 1 : 0;
  co_return location;
}

void describe_spread(const Placement& placement, region::Description& description) {
  for (const Holder& holder : placement.holders) {
    description.members.push_back(holder.member);
  }
  description.replicas = std::max<std::uint64_t>(placement.spec.replicas, 1);
  description.shards = std::max<std::uint64_t>(placement.spec.shards, 1);
  description.whole_size = placement.is_sharded() ? placement.spec.size : 0;
}

Task<std::vector<region::Description>> list_recorded(ClusterContext& context, std::string after,
                                                     const AccessTo& access_to) {
  std::vector<region::Description> listed;
  for (bool has_more = true; has_more && listed.size() < region::kPageLength;) {
    const std::vector<Placement> page = co_await page_after(context, after);
    for (const Placement& placement : page) {
      if (const unsigned access = access_to(placement); access != 0 && !placement.is_being_made()) {
        listed.push_back(describe(context.directory, placement, access));
      }
      after = placement.name();
    }
    has_more = page.size() == region::kPageLength;
  }
  co_return listed;
}

std::string describe_members(const ClusterContext& context) {
  const Directory& directory = context.directory;
  std::set<std::string> names;
  for (const auto& [name, record] : directory.members()) {
    names.insert(name);
  }
  for (const auto& [name, load] : directory.loads()) {
    if (load.regions > 0) {
      names.insert(name);
    }
  }
  Json all = Json::array();
  for (const std::string& name : names) {
    const MemberRecord* record = directory.member(name);
    const bool is_up = record != nullptr && record->state == MemberRecord::State::kUp;
    const char* state = is_up ? "up" : "draining";
    all.push_back(
        {{"member", name},
         {"state", record != nullptr ? state : "away"},
         {"regions", directory.load_of(name).regions},
         {"memory", directory.load_of(name).memory},
         {"memory_limit", record != nullptr ? Json(record->memory_limit) : Json()},
         {"addresses", record != nullptr ? Json(record->member.addresses) : Json::array()}});
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void check_syncable(const Directory& directory, const std::function<bool(const Placement&)>& test) {
  for (const std::string& name : health_of(directory).unavailable) {
    if (const Placement& placement = *directory.find(name);
        placement.persists() && test(placement)) {
      throw Failure(ZAP_ERR_HOST_UNREACHABLE, "not every region was synced: {}",
                    why_unavailable(directory, placement, 0));
    }
  }
}

Health health_of(const Directory& directory) {
  Health health;
  for (const auto& [name, placement] : directory.regions()) {
    const auto present = static_cast<std::uint64_t>(std::ranges::count_if(
        placement.holders, [&](const Holder& holder) { return directory.is_present(holder); }));
    if (placement.is_being_made()) {
      continue;
    }
    if (present == 0 || (placement.is_sharded() && present < placement.spec.shards)) {
      health.unavailable.push_back(name);
    } else if (present < placement.spec.replicas) {
      health.missing_replicas[name] = placement.spec.replicas - present;
    }
  }
  return health;
}

std::vector<std::string> faults_of(const ClusterContext& context) {
  constexpr std::size_t kMost = 100;
  std::vector<std::string> faults;
  if (!context.membership.has_contact()) {
    faults.push_back(context.membership.fault());
  }
  for (const auto& [name, record] : context.directory.members()) {
    if (record.rights != context.membership.record().rights && faults.size() < kMost) {
      faults.push_back(
          fmt::format("the member '{}' gives other rights than this one; give both the same "
                      "configuration and keys",
                      name));
    }
  }
  for (const auto& [region, copy] : context.copies) {
    if (!copy->fault.empty() && faults.size() < kMost) {
      faults.push_back(copy->fault);
    }
  }
  return faults;
}

}  // namespace libzap::daemon
