#pragma once

#include <set>

#include "daemon/peers/peer.hpp"

namespace libzap::daemon {

// Keeps a write that a peer has given up on from landing after a newer write. That can happen only
// on the connections that zap_fence(3) describes, so this class knows of no others.
class Fence {
 public:
  void add(const PeerPtr& peer);
  void remove(const PeerPtr& peer) { peers_.erase(peer); }

  // Waits until each other writer of the region has delivered all that it has sent, or has ended.
  [[nodiscard]] Task<> await_other_writers(const Peer& newcomer, std::string region) const;

 private:
  std::set<PeerPtr> peers_;
};

}  // namespace libzap::daemon
