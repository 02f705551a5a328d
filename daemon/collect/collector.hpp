#pragma once

#include "daemon/collect/producer.hpp"
#include "daemon/collect/upstream.hpp"

namespace libzap::daemon {

// All that fills regions: producers that have connected, and the configuration's other daemons.
class Collector : Immovable {
 public:
  Collector(cli::MainLoop& loop, Store& store, Registrar& registrar)
      : means_{loop, store, counts_, registrar} {}

  // Entries that have not changed carry on. One that cannot start is left for the next call.
  Outcome configure(const std::vector<Collection>& entries);
  void close();

  // The caller has the right. `done` is called once, unless this throws Failure.
  void publish(const CallPtr& call, const region::PublishRequest& offer, const Done& done);

  // Each does nothing for a name that is not that peer's.
  void notify(const Peer& peer, const std::string& name);
  void withdraw(Peer& peer, const std::string& name, const std::string& cause);

  [[nodiscard]] const PullCounts& counts() const { return counts_; }
  [[nodiscard]] const auto& upstreams() const { return upstreams_; }

 private:
  void attach(const CallPtr& call, const region::PublishRequest& offer, const Done& done);

  PullCounts counts_;
  const Feed::Means means_;
  std::map<std::string, std::shared_ptr<Producer>> producers_;
  std::vector<std::shared_ptr<Upstream>> upstreams_;
};

}  // namespace libzap::daemon
