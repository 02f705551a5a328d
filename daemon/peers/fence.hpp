#pragma once

#include <set>

#include "daemon/peers/peer.hpp"

namespace libzap::daemon {

// Keeps a write that a peer has given up on from landing after a newer write. A peer that
// zap_fence(3) describes cannot stop such a write, and the daemon never sees it. So that peer is a
// raw region's only writer until its connection has ended.
class Fence {
 public:
  explicit Fence(const std::set<PeerPtr>& peers) : peers_(peers) {}

  void add(const PeerPtr& peer);
  void remove(const PeerPtr& peer) { unstoppable_.erase(peer); }

  // Ends the rival writers that are gone or silent, and gives those that are leaving time to do so.
  [[nodiscard]] Task<> await_rivals(const Peer& newcomer, std::string region) const;

  // Throws Failure if there is still a rival. The grant must follow without a wait.
  void check_no_rival(const Peer& newcomer, const std::string& region) const;

 private:
  [[nodiscard]] std::vector<PeerPtr> rivals(const Peer& newcomer, const std::string& region) const;

  const std::set<PeerPtr>& peers_;
  std::set<PeerPtr> unstoppable_;
};

}  // namespace libzap::daemon
