#pragma once

#include "daemon/cluster/changes.hpp"

namespace libzap::daemon {

// This daemon as a member of a cluster. It owns the parts of that, and decides which of the
// catalog's regions are served. The service owns it, on the main thread.
class Cluster final : public Registry, Immovable {
 public:
  // `config` is the server's, which changes at a reload. Of its section `cluster`, only `etcd`
  // does.
  Cluster(Scheduler& scheduler, Catalog& catalog, Checkpointer& checkpointer, Enforcer& enforcer,
          Registrar& registrar, const Config& config, ClusterConfig own);

  // The addresses stay for as long as the program runs.
  void start(std::vector<std::string> addresses);

  // For the first start. It gives up waiting if etcd is away, and throws Failure if the cluster
  // refuses this member.
  Task<> await_entry();

  // After a reload.
  void reconfigure();

  // leave() tells the others, which then take over at once. After halt(), all tasks end soon, and
  // resume() may follow once they have.
  Task<> leave();
  void halt();
  void resume();

  // Throws Failure unless a restart in place would now find everything again.
  void check_may_restart() const;

  // As VersionedBacking::commit(), and as Checkpointer::sync(), with the replicas.
  Task<> commit(RegionPtr region, std::uint64_t token, VersionedBacking::Commit commit);
  Task<> sync_replicas(RegionPtr region);

  // Runs `resizing`, which gives this member's copy that size, once every replica has room for it.
  Task<> resize(RegionPtr region, std::uint64_t size, Task<> resizing);

  // To drain, it waits until no region is left here, or until `is_wanted` returns false. It throws
  // Failure if some cannot move.
  Task<> set_draining(bool drains, const std::function<bool()>& is_wanted);

  [[nodiscard]] const ClusterConfig& config() const { return own_; }
  [[nodiscard]] ClusterContext& context() { return context_; }
  [[nodiscard]] const ClusterContext& context() const { return context_; }
  [[nodiscard]] Changes& changes() { return changes_; }
  [[nodiscard]] Receiver& receiver() { return receiver_; }

  Task<> enter(RegionPtr region) override { return changes_.enter(std::move(region)); }
  Task<> strike(RegionPtr region) override { return changes_.strike(region->name(), region->id()); }
  void forget(const Region& region) override;
  [[nodiscard]] std::optional<std::uint64_t> served_shard(const Region& region) const override;
  [[nodiscard]] Failure redirection(const std::string& name) const override;
  void describe(const Region& region, region::Description& description) const override;
  [[nodiscard]] bool has_rights(
      const std::function<bool(const region::Rights&)>& test) const override;

 private:
  void on_region(const std::string& name);
  void end_terms();
  void check_may_go_on() const;
  Task<> await_emptiness(const std::function<bool()>& is_wanted);
  [[nodiscard]] std::string obstacle_to_drain(const RegionPtr& region, const Placement& placement,
                                              bool is_overdue);

  const Config& config_;
  const ClusterConfig own_;
  Etcd etcd_;
  Directory directory_;
  Membership membership_;
  MemberLinks links_;
  ClusterContext context_;
  Primary primary_{context_};
  Receiver receiver_{context_, primary_};
  Sender sender_{context_, primary_};
  Reconciler reconciler_{context_, primary_, sender_};
  Changes changes_{context_, reconciler_, receiver_};
};

}  // namespace libzap::daemon
