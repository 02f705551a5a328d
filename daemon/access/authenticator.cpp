#include "daemon/access/authenticator.hpp"

#include "protocol/automatic_key.hpp"

namespace libzap::daemon {

Task<region::Challenge> Authenticator::begin_login(PeerPtr peer, const region::Hello& hello) {
  if (hello.version != region::kProtocolVersion) {  // no release tries again after this status
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{}",
                  region::describe_mismatch(hello.version, region::kProtocolVersion));
  }
  if (hello.nonce.size() != region::kNonceSize || hello.client.size() != region::kNonceSize) {
    throw Failure(ZAP_ERR_PARAMETER, "a nonce must have {} bytes", region::kNonceSize);
  }
  const Policy& policy = access_.policy();
  const bool names_a_key = !hello.identity.empty() || hello.is_member != 0;
  if (names_a_key) {
    region::check_name(hello.identity, "an identity");
  }
  if (names_a_key && hello.is_member == 0 && hello.identity != region::kOwner &&
      !policy.has_auth()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "the daemon has no auth section, and so cannot prove that it has the key of '{}'",
                  hello.identity);
  }
  region::Challenge& challenge = peer->login.challenge;
  peer->login.hello = hello;
  challenge.nonce = region::random_bytes(region::kNonceSize);
  if (peer->is_side_rail()) {
    const PeerPtr lead = sessions_.find_lead(hello);
    if (!lead) {
      co_return challenge;  // from which the client sees that, and the peer stays shut out
    }
    challenge.lead = lead->login.challenge.nonce;
  }
  if (!names_a_key && hello.automatic_key != 0 && policy.asks_for_automatic_key(peer->identity)) {
    challenge.automatic_key = 1;
  }
  if (names_a_key || challenge.automatic_key != 0) {
    peer->stage = Peer::Stage::kAwaitingProof;
  } else {
    co_await complete_login(peer);
  }
  co_return challenge;
}

// The client proves itself first, so that a stranger gets nothing to test guesses against.
Task<region::Proof> Authenticator::check_proof(PeerPtr peer, const region::Proof& proof) {
  using Role = region::Key::Role;
  const Policy& policy = access_.policy();
  Peer::Login& login = peer->login;
  const bool automatic = login.hello.identity.empty();
  const std::string name = automatic ? std::string(region::kOwner) : login.hello.identity;
  const auto keys =
      automatic && policy.has_auth() ? std::span<const region::Key>() : policy.keys_of(name);
  const auto key = std::ranges::find_if(keys, [&](const region::Key& each) {
    return each.accepts(proof, Role::kClient, login.hello, login.challenge);
  });
  region::Proof own_proof;
  if (key != keys.end()) {
    peer->identity = {Identity::Kind::kKey, name, peer->identity.local, key->fingerprint()};
    own_proof = key->prove(Role::kServer, login.hello, login.challenge);
  } else if (automatic) {
    login.has_other_key = !proof.code.empty();
  } else {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: that is not the key of '{}'", name);
  }
  co_await complete_login(peer);
  co_return own_proof;
}

region::Proof Authenticator::check_member(Peer& peer, const region::Proof& proof,
                                          const region::Key& key) {
  using Role = region::Key::Role;
  Peer::Login& login = peer.login;
  if (!key.accepts(proof, Role::kClient, login.hello, login.challenge)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: '{}' is not a member of this cluster",
                  login.hello.identity);
  }
  login.deadline.reset();
  peer.identity.name = "member:" + login.hello.identity;
  peer.stage = Peer::Stage::kMember;
  return key.prove(Role::kServer, login.hello, login.challenge);
}

Task<> Authenticator::complete_login(PeerPtr peer) {
  if (!access_.may_enter(*peer)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: {} has no rights here; give an identity and its key file",
                  peer->identity.name);
  }
  peer->login.deadline.reset();
  co_await sessions_.attach(peer);
}

}  // namespace libzap::daemon
