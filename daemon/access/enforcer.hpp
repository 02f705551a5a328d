#pragma once

#include "daemon/access/access_control.hpp"

namespace libzap::daemon {

// Takes memory away from the peers that have lost their rights to it. The service owns it, on the
// main thread.
class Enforcer {
 public:
  Enforcer(Catalog& catalog, const AccessControl& access, const std::set<PeerPtr>& peers)
      : catalog_(catalog), access_(access), peers_(peers) {}

  // These follow a change of the policy, and of one region's rights. They have done so once
  // `steps` have ended.
  void enforce_all(TaskGroup& steps);
  void enforce(const RegionPtr& region, TaskGroup& steps);

  // Has the pointers to a region follow it to its new memory.
  void tell_of_move(const Region& region) const;

 private:
  void move_if_needed(const RegionPtr& region, TaskGroup& steps);
  Task<> move(RegionPtr region);

  Catalog& catalog_;
  const AccessControl& access_;
  const std::set<PeerPtr>& peers_;
};

}  // namespace libzap::daemon
