#include "daemon/peers/peer.hpp"

#include "daemon/runtime/log.hpp"
#include "support/socket_address.hpp"

namespace libzap::daemon {
namespace {

zap_ep_t another_reference(zap_ep_t ep) {
  zap_get_ep(ep, "peer", __func__, __LINE__);
  return ep;
}

bool is_local(zap_ep_t ep) {
  SocketAddress ours;
  SocketAddress theirs;
  socklen_t length = sizeof(sockaddr_in6);
  if (zap_get_name(ep, ours.get(), theirs.get(), &length) != ZAP_ERR_OK || theirs.empty()) {
    return false;
  }
  return theirs.unmapped().is_loopback() ||
         (!theirs.is_wildcard() && ours.with_port(0) == theirs.with_port(0));
}

}  // namespace

Peer::Peer(const ListenerInfo& its_listener, zap_ep_t request, bool speaks_rpc)
    : listener(its_listener),
      ep(another_reference(request)),
      address(zap_ep_peer_addr(request)),
      plain(!speaks_rpc),
      identity(Identity::of_transport(zap_ep_peer_identity(request), its_listener.direct,
                                      is_local(request))) {}

void Peer::drop(std::string_view reason) {
  if (std::exchange(stage, Stage::kShutOut) != Stage::kShutOut && !reason.empty()) {
    log::warn("dropped {}: {}", text(), reason);
  }
  zap_abort(ep.get());
}

void Peer::set_rpc(zap_rpc_t connection) {
  const std::lock_guard lock(rpc_mutex_);
  rpc_ = connection;
}

// A client that misses the notice of a move learns of that at its next call.
void Peer::notify(std::uint32_t notice) {
  const std::lock_guard lock(rpc_mutex_);
  if (zap_rpc_call_t call = nullptr;
      rpc_ != nullptr && zap_rpc_call(&call, rpc_, notice, nullptr, 0, -1) == ZAP_ERR_OK) {
    last_notice_.reset(call);
  }
}

bool Peer::has_unanswered_notice() const {
  const zap_rpc_result* result = nullptr;
  return last_notice_ && zap_rpc_wait(last_notice_.get(), 0, &result) != ZAP_ERR_OK;
}

}  // namespace libzap::daemon
