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

void Session::add_claim(std::uint64_t token, VersionedRegion in, region::Use whose) {
  (in.access == region::kReadWrite ? whose.drafts : whose.holds) = 1;
  in.user = std::make_shared<Region::User>(in.region, std::move(whose));
  claims_.emplace(token, std::move(in));
}

VersionedRegion Session::take_claim(const region::Target& target) {
  const auto claim = claims_.extract(target.token);
  if (!claim || !claim.mapped().versions->is_claimed(target.token)) {
    throw region::lapsed(target.name);
  }
  return claim.mapped();
}

Session& Sessions::provide(const Key& key) {
  return sessions_.try_emplace(key, loop_, [this, key] { end(key); }).first->second;
}

Task<> Sessions::attach(PeerPtr peer) {
  peer->login.session_owner = access_.policy().session_owner(peer->identity);
  if (peer->is_side_rail()) {
    attach_side_rail(peer);
    co_return;
  }
  Session& session = provide(key_of(*peer));
  const std::vector<PeerPtr> earlier = session.connections_;
  if (std::ranges::any_of(earlier, [&](const PeerPtr& other) {
        return other->login.hello.serial > peer->login.hello.serial;
      })) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "this login was held up, and a later one has replaced it");
  }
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

PeerPtr Sessions::find_lead(const region::Hello& hello) const {
  for (auto session = sessions_.lower_bound({hello.client, ""});
       session != sessions_.end() && session->first.client == hello.client; ++session) {
    for (const PeerPtr& peer : session->second.connections_) {
      if (peer->is_logged_in() && !peer->is_side_rail() && peer->login.hello.nonce == hello.lead) {
        return peer;
      }
    }
  }
  return nullptr;
}

void Sessions::attach_side_rail(const PeerPtr& peer) {
  const PeerPtr lead = find_lead(peer->login.hello);
  if (!lead) {
    throw Failure(ZAP_ERR_CONNECT, "the client's lead rail has ended");
  }
  if (key_of(*lead) != key_of(*peer)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: the client is {} on this rail and {} on another; give an "
                  "identity and its key file, so that all rails have the same",
                  peer->identity.name, lead->identity.name);
  }
  of(*lead).connections_.push_back(peer);
  peer->stage = Peer::Stage::kLoggedIn;
}

Task<> Sessions::fence(const Peer& peer, std::string nonce) {
  const std::vector<PeerPtr> connections = of(peer).connections_;
  for (const PeerPtr& other : connections) {
    if (other->is_side_rail() && other->login.hello.nonce == nonce) {
      other->drop({});
      co_await other->ended.wait();
    }
  }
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
      session.add_claim(token, std::move(claim), {peer.identity.name, peer.address});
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
  if (!peer.is_side_rail()) {
    for (const PeerPtr& other : session.connections_) {
      if (other->is_side_rail()) {
        other->drop({});
      }
    }
    session.handles.clear();
    for (const auto& [token, claim] : session.claims_) {
      claim.versions->orphan(token, peer.listener.direct);
    }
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
  log::debug("a session of {} has ended without a connection", key.owner);
  const auto session = sessions_.extract(key);
  for (const auto& [token, claim] : session.mapped().claims_) {
    claim.versions->release(token);
  }
}

void Sessions::hand_over(DaemonRecord& record) const {
  for (const auto& [key, session] : sessions_) {
    for (const auto& [token, claim] : session.claims_) {
      const region::Use& whose = claim.user->use;
      record.sessions.push_back({key.owner,
                                 key.client,
                                 {claim.region->name(), claim.region->id(), 0, token},
                                 claim.access,
                                 whose.identity,
                                 whose.address});
    }
  }
  for (std::size_t age = std::min(releases_, released_.size()); age > 0; --age) {
    record.released.push_back(released_[(releases_ - age) % released_.size()]);
  }
}

void Sessions::take_over(const DaemonRecord& record, const Catalog& catalog) {
  for (const SessionRecord& each : record.sessions) {
    const RegionPtr region = catalog.find(each.claim.name);
    auto* versions =
        region && region->id() == each.claim.id ? region->backing_as<VersionedBacking>() : nullptr;
    if (versions != nullptr) {
      Session& session = provide({each.client, each.owner});
      session.add_claim(each.claim.token, {region, versions, static_cast<unsigned>(each.access)},
                        {each.identity, each.address});
      session.expiry_.start(timeout_);
    }
  }
  for (const std::uint64_t token : record.released) {
    released_[releases_++ % released_.size()] = token;
  }
}

void Sessions::clear() {
  while (!sessions_.empty()) {
    end(Key(sessions_.begin()->first));
  }
}

}  // namespace libzap::daemon
