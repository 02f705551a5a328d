#pragma once

#include "daemon/access/policy.hpp"
#include "daemon/peers/peer.hpp"
#include "daemon/store/catalog.hpp"

namespace libzap::daemon {

// Applies the policy to peers and regions. Only the main thread uses it, so a change of policy
// never races with a grant. A denial is a Failure with ZAP_ERR_REMOTE_PERMISSION.
class AccessControl {
 public:
  AccessControl(const Catalog& catalog, const Config& config)
      : catalog_(catalog), policy_(config), feed_rights_(config) {}

  void configure(const Config& config);
  [[nodiscard]] const Policy& policy() const { return policy_; }

  // From now on, peers may only read and remove regions.
  void refuse_writes() { read_only_ = true; }
  [[nodiscard]] bool is_read_only() const { return read_only_; }

  // These three return bits of zap_access_t. If no region has the name, the second answers for the
  // region that a producer would make.
  [[nodiscard]] unsigned access(const Peer& peer, const Region& region) const;
  [[nodiscard]] unsigned access(const Peer& peer, const std::string& name) const;
  [[nodiscard]] unsigned access(const Peer& peer, const region::Spec& spec) const {
    return peer.listener.trusted ? policy_.access(peer.identity, spec.name, spec.rights) : 0;
  }

  [[nodiscard]] bool may_enter(const Peer& peer) const;

  // Returns the region, or throws Failure if it is gone or the peer lacks the `needed` access.
  [[nodiscard]] RegionPtr find(const Peer& peer, const region::Target& target,
                               unsigned needed) const;

  // In a cluster, throws Failure with ZAP_ERR_ROUTE unless this member serves the region.
  void check_served(const region::Target& target) const;

  void require_manager(const Peer& peer, const std::string& name, std::string_view action) const;
  void require_manager_of_any(const Peer& peer, std::string_view action) const;
  void require_writable() const;

  // With its rights and its clients. Only a manager is told of other identities' clients.
  [[nodiscard]] region::Description describe_in_full(const Region& region,
                                                     const Identity& asker) const;

  // If the peer was denied for lack of the automatic key, adds advice on how to get access.
  [[nodiscard]] Failure with_remedy(const Peer& peer, const Failure& denial) const;

  // Every grant is recorded, so that the next two can tell what a reload has to take back.
  static void record_grant(Peer& peer, Region& region, unsigned access);
  [[nodiscard]] bool keeps_rights(const Peer& peer) const;
  [[nodiscard]] bool must_move(const Region& region) const;

 private:
  const Catalog& catalog_;
  Policy policy_;
  FeedRights feed_rights_;
  bool read_only_ = false;
};

}  // namespace libzap::daemon
