#pragma once

#include "daemon/cluster/primary.hpp"
#include "daemon/runtime/semaphore.hpp"

namespace libzap::daemon {

// Gives copies to other members: a further replica of a region that is short of them, or the only
// copy of a region or a shard that leaves a drained member.
class Sender : Immovable {
 public:
  Sender(ClusterContext& context, Primary& primary) : context_(context), primary_(primary) {}

  // How many more holders a replicated region needs. One that is being drained does not count.
  [[nodiscard]] std::uint64_t missing_replicas(const Placement& placement) const;

  // Why no other member can get a copy now, or "".
  [[nodiscard]] std::string obstacle(const Copy& copy, const Placement& placement) const;

  // Starts to send the copy, unless that is under way. A failure goes to the copy's fault.
  void start(const CopyPtr& copy);
  [[nodiscard]] bool is_busy() const { return sending_ > 0; }

 private:
  [[nodiscard]] std::vector<Holder> receivers(const Placement& placement) const;
  Task<> run(CopyPtr copy);
  Task<> send(Copy& copy);
  Task<> send_versions(Copy& copy, const Holder& to);
  Task<> send_bytes(Copy& copy, const Holder& to);
  Task<> enter_holder(Copy& copy, const Holder& to);

  ClusterContext& context_;
  Primary& primary_;
  Semaphore turns_{4};
  std::size_t sending_ = 0;
};

}  // namespace libzap::daemon
