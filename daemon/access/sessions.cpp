#include "daemon/access/sessions.hpp"

#include <algorithm>
#include <set>

namespace libzap::daemon {

void Session::check_room_for_claim() const {
  constexpr std::size_t kMost = 1024;
  if (claims_.size() >= kMost) {
    throw Failure(ZAP_ERR_RESOURCE, "a client can have at most {} holds and drafts", kMost);
  }
}

VersionedRegion Session::take_claim(const region::Target& target) {
  const auto claim = claims_.extract(target.token);
  if (!claim || !claim.mapped().versions->is_claimed(target.token)) {
    throw region::lapsed(target.name);
  }
  return claim.mapped();
}

Task<> Sessions::attach(PeerPtr peer) {
  peer->login.session_owner = access_.policy().session_owner(peer->identity);
  const Key key = key_of(*peer);
  Session& session = sessions_.try_emplace(key, loop_, [this, key] { end(key); }).first->second;
  const std::vector<PeerPtr> earlier = session.connections_;
  session.connections_.push_back(peer);
  session.expiry_.stop();
  peer->stage = Peer::Stage::kAwaitingFence;
  for (const PeerPtr& other : earlier) {
    other->drop({});
  }
  for (const PeerPtr& other : earlier) {
    co_await other->ended.wait();
  }
  if (peer->stage != Peer::Stage::kAwaitingFence) {  // and the session may be gone
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon has dropped this connection");
  }
  resume_claims(session, *peer);
  peer->stage = Peer::Stage::kLoggedIn;
}

// Keeps the claims that the client has named, if it still has the right to them. The others may
// have been granted by a reply that never arrived, or released by a call that never did.
void Sessions::resume_claims(Session& session, Peer& peer) const {
  const std::vector<std::uint64_t> tokens = std::move(peer.login.hello.claims);
  const std::set<std::uint64_t> named(tokens.begin(), tokens.end());
  for (auto& [token, claim] : std::exchange(session.claims_, {})) {
    if (named.contains(token) && (claim.access & ~access_.access(peer, *claim.region)) == 0) {
      claim.versions->adopt(token);
      peer.opened[claim.region->name()] |= claim.access;
      session.add_claim(token, std::move(claim));
    } else {
      claim.versions->release(token);
    }
  }
}

void Sessions::detach(const Peer& peer) {
  const auto found = sessions_.find(key_of(peer));
  const auto is_peer = [&](const PeerPtr& each) { return each.get() == &peer; };
  if (found == sessions_.end() || std::erase_if(found->second.connections_, is_peer) == 0) {
    return;
  }
  Session& session = found->second;
  for (const auto& [token, claim] : session.claims_) {
    claim.versions->orphan(token, peer.listener.direct);
  }
  if (session.connections_.empty() && session.claims_.empty()) {
    sessions_.erase(found);
  } else if (session.connections_.empty()) {
    session.expiry_.start(timeout_);
  }
}

void Sessions::release(const Peer& peer, const region::ReleaseRequest& request) {
  const region::Target& target = request.target;
  Session& session = of(peer);
  if (!session.has_claim(target.token) && target.token != 0 &&
      std::ranges::find(released_, target.token) != released_.end()) {
    return;
  }
  const VersionedRegion claim = session.take_claim(target);
  if (request.still_mapped != 0) {
    claim.versions->orphan(target.token, true);
  }
  claim.versions->release(target.token);
  released_[releases_++ % released_.size()] = target.token;
}

void Sessions::end(const Key& key) {
  log::debug("a session of {} has ended without a connection", key.first);
  const auto session = sessions_.extract(key);
  for (const auto& [token, claim] : session.mapped().claims_) {
    claim.versions->release(token);
  }
}

void Sessions::clear() {
  while (!sessions_.empty()) {
    end(Key(sessions_.begin()->first));
  }
}

}  // namespace libzap::daemon
