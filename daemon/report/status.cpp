#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/rails.hpp"
#include "daemon/cluster/answers.hpp"
#include "daemon/report/report.hpp"

namespace libzap::daemon {
namespace {

using Json = nlohmann::ordered_json;

template <typename Time>
std::int64_t seconds_since(Time then) {
  return (Time::clock::now() - then) / std::chrono::seconds(1);
}

Json describe(const Listeners::Listener& listener) {
  const std::string fault = listener.fault();
  return {{"address", listener.bound.empty() ? listener.configured.text : listener.bound},
          {"up", fault.empty()},
          {"cause", fault.empty() ? Json() : Json(fault)}};
}

Json describe(const Peer& peer) {
  return {{"address", peer.address},
          {"identity", peer.identity.name},
          {"plain", peer.plain},
          {"regions", peer.opened.size()},
          {"connected_s", seconds_since(peer.since)},
          {"read_bytes", peer.traffic().read_bytes},
          {"written_bytes", peer.traffic().written_bytes}};
}

void add_rails(Json& list, const Peer& peer) {
  std::vector<RailInfo> rails;
  rails.reserve(peer.rails.size());
  for (const region::RailReport& rail : peer.rails) {
    rails.push_back(
        {rail.address, rail.cause, rail.is_lead != 0, {rail.read_bytes, rail.written_bytes}});
  }
  for (const Json& rail : cli::describe_rails(rails)) {
    list.push_back({{"client", peer.address}});
    list.back().update(rail);
  }
}

Json describe(const region::Description& region) {
  const region::Version& version = region.version;
  return {{"region", region.name},
          {"source", region.source},
          {"generation", version.generation},
          {"age_s", version.generation == 0 ? Json() : Json(region.age_in_seconds())},
          {"stale", !region.stale_cause.empty()},
          {"cause", region.stale_cause.empty() ? Json() : Json(region.stale_cause)}};
}

Json describe_use(const region::Description& region) {
  std::set<std::string> identities;
  std::uint64_t holds = 0;
  for (const region::Use& use : region.clients) {
    identities.insert(use.identity);
    holds += use.holds;
  }
  return {{"region", region.name},
          {"owner", region.owner.empty() ? Json() : Json(region.owner)},
          {"readers", region.rights.readers},
          {"writers", region.rights.writers},
          {"clients", identities},
          {"holds", holds},
          {"read_bytes", region.read_bytes},
          {"written_bytes", region.written_bytes}};
}

Json describe(const Space& space, const Usage::Amount& used) {
  const auto or_null = [](const std::optional<std::uint64_t>& limit) {
    return limit ? Json(*limit) : Json();
  };
  return {{"space", space.pattern},  {"owners", space.owners},
          {"memory", used.memory},   {"memory_limit", or_null(space.memory)},
          {"regions", used.regions}, {"regions_limit", or_null(space.regions)}};
}

Json describe(const ClusterContext& cluster) {
  const Health health = health_of(cluster.directory);
  return {{"name", cluster.config.name},
          {"member", cluster.config.member},
          {"etcd", cluster.etcd.endpoint()},
          {"in_touch", cluster.membership.has_contact()},
          {"members", cluster.directory.members().size()},
          {"regions", cluster.directory.regions().size()},
          {"short_of_replicas", health.missing_replicas.size()},
          {"unavailable", health.unavailable.size()}};
}

void add_regions(Json& all, const Report& report, const Identity& asker) {
  constexpr std::size_t kMostInUse = 1000;
  const AccessControl& access = report.service.access();
  Json& in_use = all["regions_in_use"];
  report.catalog.visit_after("", [&](const RegionPtr& region) {
    const auto* versions = region->backing_as<VersionedBacking>();
    const bool has_source = versions != nullptr && !versions->source().text.empty();
    const bool is_shown = region->unused_since() == kNever && in_use.size() < kMostInUse;
    if ((has_source || is_shown) &&
        access.policy().access(asker, region->name(), region->rights()) != 0) {
      const region::Description description = access.describe_in_full(*region, asker);
      if (has_source) {
        all["producers"].push_back(describe(description));
      }
      if (is_shown && !description.clients.empty()) {
        in_use.push_back(describe_use(description));
      }
    }
    return true;
  });
}

void add_faults(Json& list, const Report& report) {
  for (const auto& upstream : report.service.collector().upstreams()) {
    if (const Collection& entry = upstream->entry(); !upstream->last_error().empty()) {
      list.push_back(
          {{"cause", fmt::format("cannot collect {}: {}", entry.title(), upstream->last_error())}});
    }
  }
  for (const auto& [job, cause] : report.faults.causes()) {
    list.push_back({{"cause", cause}});
  }
  if (const Cluster* cluster = report.service.cluster()) {
    for (const std::string& cause : faults_of(cluster->context())) {
      list.push_back({{"cause", cause}});
    }
  }
  if (!report.reloads.last_failure.empty()) {
    list.push_back({{"cause", "the last reload failed: " + report.reloads.last_failure}});
  }
  if (!report.restarts.last_failure.empty()) {
    list.push_back(
        {{"cause", "the last restart in place failed: " + report.restarts.last_failure}});
  }
}

}  // namespace

std::string Report::status(const Identity& asker) const {
  const Service::Meters& meters = service.meters();
  Json all{
      {"version", zap_version()},
      {"uptime_s", seconds_since(started)},
      {"restarts", restarts.total - restarts.failed},
      {"auth", !service.policy().is_open()},
      {"regions", catalog.usage().regions()},
      {"regions_limit", catalog.usage().limits().regions},
      {"memory", catalog.usage().memory()},
      {"memory_limit", catalog.usage().limits().memory},
      {"connections", service.acceptor().connections()},
      {"connections_limit", service.acceptor().limit()},
      {"rates",
       {{"arrivals_per_s", meters.connections.per_second()},
        {"calls_per_s", meters.calls.per_second()},
        {"pulls_per_s", service.collector().counts().ended.per_second()},
        {"denials_per_s", meters.denials.per_second()}}},
      {"listeners", Json::array()},
      {"clients", Json::array()},
      {"rails", Json::array()},
      {"identities", Json::array()},
      {"spaces", Json::array()},
      {"regions_in_use", Json::array()},
      {"producers", Json::array()},
      {"faults", Json::array()},
  };
  if (const Cluster* cluster = service.cluster()) {
    all["cluster"] = describe(cluster->context());
  }
  for (const Listeners::Listener& listener : listeners.all()) {
    all["listeners"].push_back(describe(listener));
  }
  const bool sees_all = service.policy().is_open() || service.policy().is_admin(asker);
  std::vector<PeerPtr> peers(service.peers().begin(), service.peers().end());
  std::ranges::sort(peers, {}, &Peer::since);
  for (const PeerPtr& peer : peers) {
    if (peer->is_logged_in() && (sees_all || peer->identity.name == asker.name)) {
      all["clients"].push_back(describe(*peer));
      add_rails(all["rails"], *peer);
    }
  }
  for (const auto& [identity, traffic] : service.traffic()) {
    if (sees_all || identity == asker.name) {
      all["identities"].push_back({{"identity", identity},
                                   {"read_bytes", traffic.read_bytes},
                                   {"written_bytes", traffic.written_bytes}});
    }
  }
  for (const Space& space : catalog.usage().spaces()) {
    if (sees_all || service.policy().may_manage(asker, space.pattern)) {
      all["spaces"].push_back(describe(space, catalog.usage().of(space)));
    }
  }
  add_regions(all, *this, asker);
  if (sees_all) {
    add_faults(all["faults"], *this);
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace libzap::daemon
