#pragma once

#include "daemon/cluster/receiver.hpp"
#include "daemon/cluster/reconciler.hpp"

namespace libzap::daemon {

// The changes to the cluster's regions that clients ask for. The caller has checked their rights.
// Each is decided by a transaction in etcd, and returns once the holders have followed it.
class Changes : Immovable {
 public:
  Changes(ClusterContext& context, Reconciler& reconciler, Receiver& receiver)
      : context_(context), reconciler_(reconciler), receiver_(receiver) {}

  // Any member can do these two. remove() returns false if there is no such region.
  Task<> create(region::Spec spec, std::string owner);
  Task<bool> remove(std::string name);

  // These are for the member that serves the region. `change` may be applied more than once.
  Task<> rename(RegionPtr region, std::string new_name);
  Task<> change_rights(RegionPtr region, const std::function<void(region::Rights&)>& change);

  // As in Registry.
  Task<> enter(RegionPtr region);
  Task<> strike(std::string name, std::uint64_t id);

  // Has all holders follow the record.
  Task<> settle(std::string name);

  // Waits until a region that was entered here has the replicas for which there is room.
  Task<> await_replicas(std::string name);

  // The calls of other members.
  Task<> on_place(PlaceRequest request);
  Task<> on_settle(CopyRequest request);
  Task<> on_remove(CopyRequest request);

 private:
  void check_quota(const region::Spec& spec) const;
  Task<> claim_name(const Placement& placement);
  Task<Holder> place_share(const Placement& placement, const std::vector<Holder>& chosen,
                           std::map<std::string, Failure>& refusals);
  Task<> place_all(const Placement& placement);
  Task<> settle_holders(std::string name, std::vector<Holder> holders);

  ClusterContext& context_;
  Reconciler& reconciler_;
  Receiver& receiver_;
};

// Throws Failure, which names the combination, unless such a region is offered.
void check_spread(const region::Spec& spec);

}  // namespace libzap::daemon
