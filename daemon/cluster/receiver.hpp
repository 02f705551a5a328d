#pragma once

#include "daemon/cluster/primary.hpp"
#include "daemon/peers/call.hpp"

namespace libzap::daemon {

// Takes the copies that other members send: as a replica, or for a region that is new or moves.
// It fetches the bytes itself, so no other member can ever write to this one's memory.
class Receiver : Immovable {
 public:
  Receiver(ClusterContext& context, Primary& primary) : context_(context), primary_(primary) {}

  // The caller has the lock on the name.
  Task<> place(const PlaceRequest& request);
  Task<> take_push(Call& call);

 private:
  void check_push(const Copy& copy, const PushRequest& request) const;
  Task<> take_version(Copy& copy, Call& call, const PushRequest& request);
  Task<> fill_draft(Copy& copy, Call& call, const VersionedBacking::Claim& draft,
                    VersionedBacking::Commit& commit);
  Task<> take_bytes(Copy& copy, Call& call, const PushRequest& request);

  ClusterContext& context_;
  Primary& primary_;
};

}  // namespace libzap::daemon
