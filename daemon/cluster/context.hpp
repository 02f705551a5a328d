#pragma once

#include "daemon/access/enforcer.hpp"
#include "daemon/cluster/member_links.hpp"
#include "daemon/cluster/membership.hpp"
#include "daemon/cluster/messages.hpp"
#include "daemon/store/backing/versioned_backing.hpp"

namespace libzap::daemon {

// A region in this member's catalog, as the cluster sees it: the whole, a replica or a shard.
struct Copy : Immovable {
  explicit Copy(RegionPtr its_region) : region(std::move(its_region)) {}

  [[nodiscard]] VersionedBacking* versions() const {
    return region->backing_as<VersionedBacking>();
  }

  const RegionPtr region;
  std::string fault;                        // why it is not as its record wants it, or ""
  std::unique_ptr<Placement> last_listing;  // of one of several holders, in case etcd loses it
  bool is_stray = false;                    // the last record did not list this member
  bool is_set_aside = false;                // its content has been kept under another name

  // Commits, and changes of the holders, take turns by this lock.
  AsyncMutex commits;

  // Of a primary. It has a term from when all replicas agree with it.
  std::uint64_t registration = 0;
  std::uint64_t term = 0;

  // Of a copy that is being sent to another member.
  bool is_being_sent = false;
  bool is_withdrawn = false;
  std::set<std::string> refused_by;

  // Of a copy that receives pushes.
  std::pair<std::uint64_t, std::uint64_t> newest_push{};  // its epoch and its serial
  std::size_t pushes = 0;                                 // under way
  Time wanted_until;                                      // even if it is not listed by then
};

using CopyPtr = std::shared_ptr<Copy>;

// What the cluster lends to its parts, all of which run on the main thread.
struct ClusterContext {
  // Makes the copy if need be.
  CopyPtr copy_of(const RegionPtr& region);
  [[nodiscard]] const Copy* find_copy(const Region& region) const;

  // The region's record, or null if the name is that of another.
  [[nodiscard]] const Placement* record_of(const Region& region) const;

  // This member's place among the holders, if this run has one.
  [[nodiscard]] std::optional<std::size_t> own_index(const Placement& placement) const;

  [[nodiscard]] Tenure own_tenure() const;
  [[nodiscard]] bool is_draining() const {
    return membership.record().state == MemberRecord::State::kDraining;
  }

  // Throws Failure with ZAP_ERR_ROUTE unless this member can reach etcd.
  void require_contact() const;

  // The same by a request, which also brings the directory up to date on that region.
  [[nodiscard]] Task<> refresh(std::string name) const;

  // The latest time to give up on a change for which a client waits.
  [[nodiscard]] Time deadline() const { return Clock::now() + config.lease; }

  // The members that could take that share of a region, the best first. `chosen` have a share.
  [[nodiscard]] std::vector<Holder> candidates(const Placement& placement, std::size_t index,
                                               const std::vector<Holder>& chosen) const;

  Scheduler& scheduler;
  Catalog& catalog;
  Checkpointer& checkpointer;
  Enforcer& enforcer;
  Registrar& registrar;
  const ClusterConfig& config;
  Etcd& etcd;
  Directory& directory;
  Membership& membership;
  MemberLinks& links;
  const Holder self;
  const std::function<void(const std::string& name)> look_at;  // has the Reconciler do so soon

  std::map<const Region*, CopyPtr> copies{};
  std::uint64_t fetched_bytes = 0;  // from other members
};

}  // namespace libzap::daemon
