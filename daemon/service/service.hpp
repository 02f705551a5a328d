#pragma once

#include "daemon/peers/acceptor.hpp"
#include "daemon/service/handlers.hpp"

namespace libzap::daemon {

// Follows each peer from its arrival to its end, and passes its calls to their handlers. It owns
// the parts that serve peers. All of it runs on the main thread.
class Service final : public Acceptor::Observer, Immovable {
 public:
  struct Meters {
    Meter connections;
    Meter calls;
    Meter denials;
  };

  struct Timeouts {
    std::chrono::milliseconds login;
    std::chrono::milliseconds session;  // for which a session outlives its last connection
  };

  using Status = std::function<std::string(const Identity& asker)>;

  Service(Scheduler& scheduler, Catalog& catalog, Checkpointer& checkpointer, const Config& config,
          const Timeouts& timeouts, Status status);

  [[nodiscard]] Acceptor& acceptor() { return acceptor_; }
  [[nodiscard]] const Acceptor& acceptor() const { return acceptor_; }
  [[nodiscard]] Collector& collector() { return collector_; }
  [[nodiscard]] const Collector& collector() const { return collector_; }
  [[nodiscard]] const Policy& policy() const { return access_.policy(); }
  [[nodiscard]] const std::set<PeerPtr>& peers() const { return peers_; }
  [[nodiscard]] const Meters& meters() const { return meters_; }

  // Applies a new policy. The steps that put memory out of reach of those who have lost their
  // rights go to `steps`.
  void enforce(const Config& config, TaskGroup& steps);

  // Ends every connection, session and upstream. It turns the main loop meanwhile.
  void disconnect_all();
  void refuse_writes() { access_.refuse_writes(); }

 private:
  void on_arrival(const PeerPtr& peer) override;
  void on_connected(const PeerPtr& peer) override;
  void on_call(const CallPtr& call) override;
  void on_end(const PeerPtr& peer) override;

  Task<> answer(CallPtr call);
  [[nodiscard]] unsigned plain_access(const Peer& peer, const Region& region) const;
  Task<> share_default(PeerPtr peer);
  Task<> move(RegionPtr region);

  Scheduler& scheduler_;
  Catalog& catalog_;
  const std::chrono::milliseconds login_timeout_;
  Meters meters_;
  std::set<PeerPtr> peers_;
  AccessControl access_;
  Sessions sessions_;
  Authenticator authenticator_{access_, sessions_};
  Registrar registrar_;
  Fence fence_{peers_};
  Collector collector_;
  CallContext context_;
  Acceptor acceptor_;
};

}  // namespace libzap::daemon
