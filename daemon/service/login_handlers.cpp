// The calls of a login. A connection has one try, so each call first shuts the peer out.
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {
namespace {

region::Key key_of_members(const CallContext& daemon) {
  if (daemon.cluster == nullptr || daemon.cluster->context().directory.secret().empty()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: this daemon has joined no cluster");
  }
  return region::Key::of_secret(daemon.cluster->context().directory.secret());
}

}  // namespace

Reply hello(CallContext& daemon, Call& call) {
  call.peer->stage = Peer::Stage::kShutOut;
  const auto request = call.decode<region::Hello>();
  region::Challenge challenge = co_await daemon.authenticator.begin_login(call.peer, request);
  challenge.epoch = daemon.catalog.epoch();
  if (daemon.cluster != nullptr) {
    challenge.member = daemon.cluster->config().title();
    challenge.lease_ms = static_cast<std::uint64_t>(daemon.cluster->config().lease.count());
  }
  co_return encode(challenge);
}

Reply prove(CallContext& daemon, Call& call) {
  call.peer->stage = Peer::Stage::kShutOut;
  const auto theirs = call.decode<region::Proof>();
  if (call.peer->login.hello.is_member != 0) {
    co_return encode(Authenticator::check_member(*call.peer, theirs, key_of_members(daemon)));
  }
  const region::Proof ours = co_await daemon.authenticator.check_proof(call.peer, theirs);
  co_return encode(ours);
}

}  // namespace libzap::daemon::handle
