#pragma once

#include "daemon/cluster/sender.hpp"

namespace libzap::daemon {

// Brings this member's copies and the cluster's records into agreement, one name at a time. Each
// step looks only at the present state, so the same steps serve a takeover, a restart and a repair.
class Reconciler : Immovable {
 public:
  Reconciler(ClusterContext& context, Primary& primary, Sender& sender);

  // These three only plan the work.
  void look_at(const std::string& name);
  void look_at_copies();
  void look_at_all();

  [[nodiscard]] bool is_idle() const { return due_.empty() && workers_ == 0; }

  // Does the work for one name now.
  Task<> settle(std::string name);

  // Whatever makes or discards a copy has the lock on its name.
  struct NameLock {
    std::shared_ptr<AsyncMutex> mutex;
    AsyncMutex::Guard guard;
  };
  Task<NameLock> lock(std::string name);

  // The record of a region that only this member has.
  [[nodiscard]] Placement placement_for(const Region& region) const;

  std::set<std::uint64_t> being_made;  // by this member, by their ids

 private:
  // When the name needs another look, if nothing else changes.
  enum class Next : std::uint8_t { kNever, kNow, kSoon, kLater };

  void plan(const std::string& name, Next next);
  void on_timer();
  Task<> work();
  Task<> forget_removals();

  // reconciler_steps.cpp
  Task<Next> step(const std::string& name);
  Task<Next> step_without_copy(Placement placement);
  Task<Next> step_without_record(CopyPtr copy);
  Task<Next> step_as_stray(CopyPtr copy, Placement placement);
  Task<Next> step_as_holder(CopyPtr copy, Placement placement);
  Task<Next> step_as_replica(CopyPtr copy, const Placement& placement);
  Task<Next> step_as_primary(CopyPtr copy, const Placement& placement);
  Task<> adopt_rights(RegionPtr region, region::Rights rights);
  Next send(const CopyPtr& copy, const Placement& placement);
  Task<> replace(const Placement& seen, Placement next, Directory::Decision decision);
  [[nodiscard]] bool have_all_restarted(const Placement& placement) const;

  // reconciler_recovery.cpp
  Task<Next> step_as_former_holder(CopyPtr copy, Placement placement);
  [[nodiscard]] Placement entry_for(const Copy& copy) const;
  [[nodiscard]] Recovery recovery_of(const Copy& copy) const;
  Task<> vet(CopyPtr copy, Placement placement);
  [[nodiscard]] std::string name_apart(const std::string& name) const;

  ClusterContext& context_;
  Primary& primary_;
  Sender& sender_;
  std::set<std::string> due_;
  std::map<std::string, Time> planned_;
  std::map<std::string, std::weak_ptr<AsyncMutex>> locks_;
  std::size_t workers_ = 0;
  bool is_forgetting_ = false;
  cli::MainLoop::Timer timer_;
};

}  // namespace libzap::daemon
