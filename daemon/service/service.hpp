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
  using Rails = std::function<std::string(const ListenerInfo& listener)>;
  using TrafficByIdentity = std::map<std::string, zap_traffic>;

  Service(Scheduler& scheduler, Catalog& catalog, Checkpointer& checkpointer, const Config& config,
          const Timeouts& timeouts, Status status, Rails rails);

  [[nodiscard]] Acceptor& acceptor() { return acceptor_; }
  [[nodiscard]] const Acceptor& acceptor() const { return acceptor_; }
  [[nodiscard]] Collector& collector() { return collector_; }
  [[nodiscard]] const Collector& collector() const { return collector_; }
  [[nodiscard]] Cluster* cluster() const { return cluster_.get(); }  // or null
  [[nodiscard]] const Policy& policy() const { return access_.policy(); }
  [[nodiscard]] const AccessControl& access() const { return access_; }
  [[nodiscard]] Sessions& sessions() { return sessions_; }
  [[nodiscard]] TrafficByIdentity traffic() const;
  [[nodiscard]] const std::set<PeerPtr>& peers() const { return peers_; }
  [[nodiscard]] const Meters& meters() const { return meters_; }

  // Applies a new policy. The steps that put memory out of reach of those who have lost their
  // rights go to `steps`.
  void enforce(const Config& config, TaskGroup& steps);

  // The steps towards a restart in place. drain() lets the calls of that kind finish, and has later
  // ones wait. From turn_away() on, each call is deferred to the next connection, and from
  // withdraw_memory() on, no peer reaches any memory. reopen() undoes all that.
  Task<> warn_of_restart();
  Task<> drain(Handler::Kind kind);
  void turn_away();
  void withdraw_memory();
  void reopen();

  // Lets the commits under way finish, and then leaves the cluster.
  Task<> leave_cluster();

  // Ends every connection and upstream. It turns the main loop meanwhile.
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
  Task<> await_answers();
  void ask_to_return(const std::function<bool(Region&)>& is_at_risk);
  Task<std::string> run(const Handler& handler, Call& call);

  Scheduler& scheduler_;
  Catalog& catalog_;
  const std::chrono::milliseconds login_timeout_;
  Meters meters_;
  std::set<PeerPtr> peers_;
  AccessControl access_;
  Enforcer enforcer_{catalog_, access_, peers_};
  Sessions sessions_;
  Authenticator authenticator_{access_, sessions_};
  Registrar registrar_;
  Fence fence_{peers_};
  Collector collector_;
  const std::unique_ptr<Cluster> cluster_;
  std::optional<Region::User> plain_user_;  // a plain peer cannot open the default region again
  TrafficByIdentity past_traffic_;          // of the connections that have ended
  std::set<Handler::Kind> held_back_;
  std::map<Handler::Kind, std::size_t> running_;
  Event calls_changed_;
  bool turns_away_ = false;
  CallContext context_;
  Acceptor acceptor_;
};

}  // namespace libzap::daemon
