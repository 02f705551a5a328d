#include <algorithm>
#include <nlohmann/json.hpp>

#include "daemon/report/report.hpp"

namespace libzap::daemon {
namespace {

using Json = nlohmann::ordered_json;

template <typename Time>
std::int64_t seconds_since(Time then) {
  return (Time::clock::now() - then) / std::chrono::seconds(1);
}

Json describe(const Listeners::Listener& listener) {
  return {{"address", listener.bound.empty() ? listener.configured.text : listener.bound},
          {"up", listener.ep != nullptr},
          {"cause", listener.ep ? Json() : Json(listener.cause)}};
}

Json describe(const Peer& peer) {
  return {{"address", peer.address},
          {"identity", peer.identity.name},
          {"plain", peer.plain},
          {"regions", peer.opened.size()},
          {"connected_s", seconds_since(peer.since)}};
}

Json describe(const region::Description& region) {
  const region::Version& version = region.version;
  return {{"region", region.name},
          {"source", region.source},
          {"generation", version.generation},
          {"age_s", version.generation == 0 ? Json() : Json(version.age_in_seconds())},
          {"stale", !region.stale_cause.empty()},
          {"cause", region.stale_cause.empty() ? Json() : Json(region.stale_cause)}};
}

}  // namespace

std::string Report::status(const Identity& asker) const {
  const Service::Meters& meters = service.meters();
  Json all{
      {"version", zap_version()},
      {"uptime_s", seconds_since(started)},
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
      {"producers", Json::array()},
      {"faults", Json::array()},
  };
  for (const Listeners::Listener& listener : listeners.all()) {
    all["listeners"].push_back(describe(listener));
  }
  const bool sees_all = service.policy().is_open() || service.policy().is_admin(asker);
  std::vector<PeerPtr> peers(service.peers().begin(), service.peers().end());
  std::ranges::sort(peers, {}, &Peer::since);
  for (const PeerPtr& peer : peers) {
    if (peer->is_logged_in() && (sees_all || peer->identity.name == asker.name)) {
      all["clients"].push_back(describe(*peer));
    }
  }
  for (const auto& region : catalog.list()) {
    const region::Description description = catalog.describe(*region, 0);
    if (!description.source.empty() &&
        service.policy().access(asker, region->name(), region->rights()) != 0) {
      all["producers"].push_back(describe(description));
    }
  }
  if (sees_all) {
    for (const auto& upstream : service.collector().upstreams()) {
      if (const Collection& entry = upstream->entry(); !upstream->last_error().empty()) {
        all["faults"].push_back({{"cause", fmt::format("cannot collect {}: {}", entry.title(),
                                                       upstream->last_error())}});
      }
    }
    for (const auto& [job, cause] : faults.causes()) {
      all["faults"].push_back({{"cause", cause}});
    }
    if (!reloads.last_failure.empty()) {
      all["faults"].push_back({{"cause", "the last reload failed: " + reloads.last_failure}});
    }
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace libzap::daemon
