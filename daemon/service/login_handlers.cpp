// The calls of a login. A connection has one try, so each call first shuts the peer out.
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {

Reply hello(CallContext& daemon, Call& call) {
  call.peer->stage = Peer::Stage::kShutOut;
  const auto request = call.decode<region::Hello>();
  region::Challenge challenge = co_await daemon.authenticator.begin_login(call.peer, request);
  challenge.epoch = daemon.catalog.epoch();
  co_return encode(challenge);
}

Reply prove(CallContext& daemon, Call& call) {
  call.peer->stage = Peer::Stage::kShutOut;
  const auto theirs = call.decode<region::Proof>();
  const region::Proof ours = co_await daemon.authenticator.check_proof(call.peer, theirs);
  co_return encode(ours);
}

}  // namespace libzap::daemon::handle
