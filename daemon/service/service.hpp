#pragma once

#include <set>

#include "daemon/collect/collector.hpp"
#include "daemon/peers/acceptor.hpp"
#include "daemon/runtime/meter.hpp"
#include "daemon/store/store.hpp"

namespace libzap::daemon {

// Decides who gets in and what each may have. All of it runs on the main thread, so a change of
// policy never races with a grant.
class Service final : public Acceptor::Host, Immovable {
 public:
  struct Meters {
    Meter connections;
    Meter calls;
    Meter denials;
  };

  using Status = std::function<std::string(const Identity& asker)>;

  // service_peers.cpp
  Service(cli::MainLoop& loop, Store& store, const Config& config,
          std::chrono::milliseconds login_time, Status status);

  [[nodiscard]] Acceptor& acceptor() { return acceptor_; }
  [[nodiscard]] const Acceptor& acceptor() const { return acceptor_; }
  [[nodiscard]] Collector& collector() { return collector_; }
  [[nodiscard]] const Collector& collector() const { return collector_; }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  [[nodiscard]] const std::set<PeerPtr>& peers() const { return peers_; }
  [[nodiscard]] const Meters& meters() const { return meters_; }

  // From now on, peers get only the right to read, besides that of removing regions.
  void refuse_writes() { read_only_ = true; }

  // service_reload.cpp. `done` is called once whatever has lost its rights is out of reach,
  // or with the failure that leaves something within it.
  void enforce(const Config& config, const Done& done);

 private:
  using RegionPtr = Store::RegionPtr;

  // service_peers.cpp
  void on_arrival(const PeerPtr& peer) override;
  void on_connected(const PeerPtr& peer) override { share_default(peer, nullptr); }
  void share_default(const PeerPtr& peer, zap_map_t registered);
  void on_end(const PeerPtr& peer) override;
  void greet(const CallPtr& call);
  void check_proof(const CallPtr& call);
  void let_in(const CallPtr& call, const std::string& answer);
  [[nodiscard]] bool may_enter(const Peer& peer) const;
  [[nodiscard]] unsigned access(const Peer& peer, const Region& region) const;
  [[nodiscard]] unsigned access_to(const Peer& peer, const std::string& name) const;
  static void record_grant(Peer& peer, Region& region, unsigned access);
  static void drop(Peer& peer, std::string_view reason, std::function<void()> then = {});

  // service_calls.cpp
  void on_call(const CallPtr& call) override;
  void carry_out(const CallPtr& call);
  void dispatch(const CallPtr& call);
  [[nodiscard]] RegionPtr find(const Peer& peer, const region::Target& target,
                               unsigned needed) const;
  bool waits_for_move(const CallPtr& call, Region& region);
  void require_admin(const Peer& peer) const;
  void require_writable() const;
  [[nodiscard]] Failure with_remedy(const Peer& peer, const Failure& denial) const;
  void list(const CallPtr& call) const;
  void stat(const CallPtr& call) const;
  void open(const CallPtr& call);
  void create(const CallPtr& call);
  void remove(const CallPtr& call);
  void sync(const CallPtr& call);

  // service_versions.cpp
  RegionPtr find_versioned(Peer& peer, const region::Target& target, unsigned needed);
  static zap_map_t map_of_versions(const Peer& peer, const Region& region,
                                   const region::Target& target, unsigned access);
  void grant(Call& call, const RegionPtr& region, const Versions::Claim& claim);
  void hold(const CallPtr& call);
  void draft(const CallPtr& call);
  void renew(const CallPtr& call);
  static void commit(const CallPtr& call);
  static void release(const CallPtr& call);
  void watch(const CallPtr& call);
  void pull(const CallPtr& call);
  void publish(const CallPtr& call);

  // service_reload.cpp
  [[nodiscard]] bool keeps_rights(const Peer& peer) const;
  void move(const RegionPtr& region, const Done& done);

  cli::MainLoop& loop_;
  Store& store_;
  Policy policy_;
  const std::chrono::milliseconds login_time_;
  const Status status_;
  bool read_only_ = false;
  Meters meters_;
  std::set<PeerPtr> peers_;
  std::map<std::pair<std::string, std::string>, PeerPtr> by_client_;  // identity and Hello::client
  Registrar registrar_;
  Collector collector_;
  Acceptor acceptor_;
};

}  // namespace libzap::daemon
