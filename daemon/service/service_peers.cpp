// Arriving, logging in and leaving.
#include <algorithm>

#include "daemon/service/service.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::daemon {
namespace {

using Stage = Peer::Stage;
using Role = region::Key::Role;

std::pair<std::string, std::string> client_of(const Peer& peer) {
  return {peer.identity.name, peer.hello.client};
}

}  // namespace

Service::Service(cli::MainLoop& loop, Store& store, const Config& config,
                 std::chrono::milliseconds login_time, Status status)
    : loop_(loop),
      store_(store),
      policy_(config),
      login_time_(login_time),
      status_(std::move(status)),
      registrar_(loop),
      collector_(loop, store, registrar_),
      acceptor_(loop, *this, config.io) {
  acceptor_.set_limit(config.limits.connections);
}

unsigned Service::access(const Peer& peer, const Region& region) const {
  return peer.listener_info.trusted ? policy_.access(peer.identity, region.name(), region.rights())
                                    : 0;
}

bool Service::may_enter(const Peer& peer) const {
  if (peer.plain) {
    return access(peer, *store_.find(kDefaultRegion)) != 0;
  }
  if (!peer.listener_info.trusted || policy_.welcomes(peer.identity)) {
    return peer.listener_info.trusted;
  }
  const auto grants = [&](const region::Rights& rights) {
    return policy_.access(peer.identity, "", rights) != 0;
  };
  return peer.identity.kind != Identity::Kind::kAnonymous &&
         (std::ranges::any_of(store_.rules(), grants, &Rule::rights) ||
          std::ranges::any_of(store_.list(), grants, &Region::rights));
}

// To the region of that name, or to the one that a producer would make.
unsigned Service::access_to(const Peer& peer, const std::string& name) const {
  const RegionPtr region = store_.find(name);
  return region ? access(peer, *region)
                : policy_.access(peer.identity, name, store_.rights_for(name, {}));
}

void Service::record_grant(Peer& peer, Region& region, unsigned access) {
  peer.opened[region.name()] |= access;
  if (const Grant grant{peer.identity, access};
      peer.listener_info.direct && std::ranges::count(region.mappings, grant) == 0) {
    region.mappings.push_back(grant);
  }
}

void Service::drop(Peer& peer, std::string_view reason, std::function<void()> then) {
  if (std::exchange(peer.stage, Stage::kOut) != Stage::kOut && !reason.empty()) {
    log::warn("dropped {}: {}", peer.text(), reason);
  }
  if (then) {
    peer.after_end.push_back(std::move(then));
  }
  zap_abort(peer.ep.get());
}

void Service::on_arrival(const PeerPtr& peer) {
  peers_.insert(peer);
  meters_.connections.add();
  log::debug("{} has arrived", peer->text());
  if (!peer->plain) {
    peer->deadline.emplace(loop_, [&late = *peer] { drop(late, "it did not log in in time"); })
        .start(login_time_);
  } else if (may_enter(*peer)) {
    peer->stage = Stage::kIn;
    acceptor_.accept(peer);
  } else {
    peer->stage = Stage::kOut;
    meters_.denials.add();
    acceptor_.reject(peer, fmt::format("access denied: {} may not read the region '{}'",
                                       peer->identity.name, kDefaultRegion));
  }
}

void Service::share_default(const PeerPtr& peer, zap_map_t registered) {
  const RegionPtr region = store_.find(kDefaultRegion);
  if (peer->stage != Stage::kIn) {
    return;
  }
  if (region->moving) {
    region->after_move.emplace_back([this, peer] { on_connected(peer); });
    return;
  }
  // A reload would have dropped one with no access.
  const unsigned allowed = read_only_ ? unsigned{ZAP_ACCESS_READ} : access(*peer, *region);
  zap_map_t map = region->placement->map(allowed);
  const auto drop_for = [peer](const char* cause) {
    if (zap_ep_connected(peer->ep.get()) != 0) {
      drop(*peer, cause);
    }
  };
  if (map != registered && Registrar::is_needed(*peer, map)) {
    registrar_.run(peer, map, ZAP_USE_SHARE, [=, this](const Outcome& failure) {
      failure ? drop_for(failure->what()) : share_default(peer, map);
    });
    return;
  }
  record_grant(*peer, *region, allowed);
  if (zap_share(peer->ep.get(), map, nullptr, 0) != ZAP_ERR_OK) {
    drop_for(zap_last_error());
  }
}

void Service::on_end(const PeerPtr& peer) {
  log::debug("{} has left", peer->text());
  peer->stage = Stage::kOut;
  peer->deadline.reset();
  peers_.erase(peer);
  if (const auto found = by_client_.find(client_of(*peer));
      found != by_client_.end() && found->second == peer) {
    by_client_.erase(found);
  }
  for (const auto& [token, region] : std::exchange(peer->claims, {})) {
    if (peer->listener_info.direct) {
      region->versions->never_reuse(token);  // the client may still have it mapped
    }
    region->versions->release(token);
  }
  for (const std::string& name : std::set(peer->published)) {
    collector_.withdraw(*peer, name, "its producer's connection has ended");
  }
  for (const auto& then : std::exchange(peer->after_end, {})) {
    then();
  }
}

// A connection has one try at logging in: whatever is thrown here leaves it out.
void Service::greet(const CallPtr& call) {
  Peer& peer = *call->peer;
  peer.stage = Stage::kOut;
  const auto hello = region::decode<region::Hello>(call->argument);
  if (hello.nonce.size() != region::kNonceSize || hello.client.size() != region::kNonceSize) {
    throw Failure(ZAP_ERR_PARAMETER, "a nonce must have {} bytes", region::kNonceSize);
  }
  if (!hello.identity.empty()) {
    region::check_name(hello.identity, "an identity");
  }
  peer.hello = hello;
  peer.challenge.nonce = region::random_bytes(region::kNonceSize);
  if (hello.identity.empty() && hello.automatic_key != 0 &&
      policy_.asks_for_automatic_key(peer.identity)) {
    peer.challenge.automatic_key = 1;
  }
  if (hello.identity.empty() && peer.challenge.automatic_key == 0) {
    let_in(call, region::encode(peer.challenge));
  } else if (!hello.identity.empty() && hello.identity != region::kOwner && !policy_.has_auth()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "the daemon has no auth section, and so cannot prove that it has the key of '{}'",
                  hello.identity);
  } else {
    peer.stage = Stage::kChallenged;
    call->reply(region::encode(peer.challenge));
  }
}

// The client goes first, so that a stranger gets nothing to test guesses against.
void Service::check_proof(const CallPtr& call) {
  Peer& peer = *call->peer;
  peer.stage = Stage::kOut;
  const bool automatic = peer.hello.identity.empty();
  const std::string name = automatic ? std::string(region::kOwner) : peer.hello.identity;
  const region::Key* key = automatic && policy_.has_auth() ? nullptr : policy_.key_of(name);
  const auto proof = region::decode<region::Proof>(call->argument);
  if (key != nullptr && key->accepts(proof, Role::kClient, peer.hello, peer.challenge)) {
    peer.identity = {Identity::Kind::kKey, name, peer.identity.local, *key};
    let_in(call, region::encode(key->prove(Role::kServer, peer.hello, peer.challenge)));
  } else if (automatic) {
    peer.has_other_key = !proof.code.empty();
    let_in(call, region::encode(region::Proof()));
  } else {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: that is not the key of '{}'", name);
  }
}

void Service::let_in(const CallPtr& call, const std::string& answer) {
  const PeerPtr& peer = call->peer;
  if (!may_enter(*peer)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: {} has no rights here; give an identity and its key file",
                  peer->identity.name);
  }
  peer->stage = Stage::kJoining;
  peer->deadline.reset();
  const auto finish = [call, answer] {
    if (call->peer->stage == Stage::kJoining) {
      call->peer->stage = Stage::kIn;
      call->reply(answer);
    }
  };
  // A write that is still on its way over the client's last connection must not undo a later one.
  if (const PeerPtr earlier = std::exchange(by_client_[client_of(*peer)], peer)) {
    drop(*earlier, {}, finish);
  } else {
    finish();
  }
}

}  // namespace libzap::daemon
