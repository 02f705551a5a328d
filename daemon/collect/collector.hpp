#pragma once

#include "daemon/collect/producer.hpp"
#include "daemon/collect/upstream.hpp"
#include "daemon/peers/call.hpp"

namespace libzap::daemon {

// Owns all that fills regions: the producers that have connected, and the configuration's other
// daemons. Only the main thread uses it.
class Collector : Immovable {
 public:
  Collector(Scheduler& scheduler, Catalog& catalog, Registrar& registrar, const Config& config)
      : context_{scheduler, catalog, registrar, FeedRights(config)} {}

  // Entries that have not changed carry on. An entry that cannot start is left for the next call.
  Outcome configure(const Config& config);
  void stop_upstreams();

  // Starts to pull the buffer that came with the call. The caller has checked the peer's right.
  Task<> publish(Call& call, const region::PublishRequest& request);
  [[nodiscard]] bool publishes(const Peer& peer, const std::string& name) const;

  // These two do nothing for a name that the peer does not publish.
  void notify(const Peer& peer, const std::string& name);
  void withdraw(const Peer& peer, const std::string& name, const std::string& cause);
  void withdraw_all(const Peer& peer, const std::string& cause);

  // Returns a pull of the region that begins after this call, or null if it is not collected.
  std::shared_ptr<Pull> request_pull(const Region& region);

  [[nodiscard]] const PullCounts& counts() const { return context_.counts; }
  [[nodiscard]] const auto& upstreams() const { return upstreams_; }

 private:
  Task<> displace_producer(const Peer& newcomer, const std::string& name);

  CollectContext context_;
  Workers workers_;
  std::map<std::string, std::shared_ptr<Producer>> producers_;  // by the region's name
  std::map<const Peer*, std::set<std::string>> published_;
  std::vector<std::shared_ptr<Upstream>> upstreams_;
};

}  // namespace libzap::daemon
