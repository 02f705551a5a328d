#pragma once

#include "daemon/cluster/context.hpp"

namespace libzap::daemon {

// What this member does as the primary of replicated regions. A version becomes visible here only
// once every holder has it, so whichever of them takes over has all that any client has seen.
class Primary : Immovable {
 public:
  explicit Primary(ClusterContext& context) : context_(context) {}

  // Takes the region over, or takes it up again, and then brings the other holders to its version.
  Task<> begin_term(CopyPtr copy);
  void end_term(Copy& copy);
  [[nodiscard]] bool has_tenure(const Copy& copy) const;  // by the directory

  // The caller of these has the copy's lock on commits.
  Task<> commit(Copy& copy, std::uint64_t token, VersionedBacking::Commit commit);
  Task<> sync(Copy& copy);
  Task<> make_room(Copy& copy, std::uint64_t size);  // on the replicas, or throws Failure

  // Sends one member the current version, or with `raw` that segment.
  enum class Sync : bool { kNo, kYes };
  Task<> push_current(Copy& copy, std::string member, Sync sync, SegmentPtr raw = nullptr);

  Task<> drop(Copy& copy, std::string member);

 private:
  using Proposal = VersionedBacking::Proposal;

  Task<> push(Copy& copy, std::string member, const Proposal& proposal, Sync sync, SegmentPtr raw);
  Task<> push_or_drop(Copy& copy, Holder holder, const Proposal& proposal, Sync sync);
  Task<> push_to_all(Copy& copy, const Proposal& proposal, Sync sync);

  ClusterContext& context_;
  std::uint64_t pushes_ = 0;
};

}  // namespace libzap::daemon
