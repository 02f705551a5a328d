#include "daemon/peers/peer.hpp"

#include "cli/program.hpp"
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

Peer::Peer(const ListenerInfo& by, zap_ep_t request, bool speaks_rpc)
    : listener_info(by),
      ep(another_reference(request)),
      address(zap_ep_peer_addr(request)),
      plain(!speaks_rpc),
      identity(
          Identity::of_transport(zap_ep_peer_identity(request), by.direct, is_local(request))) {}

void Peer::set_rpc(zap_rpc_t connection) {
  const std::lock_guard lock(rpc_mutex_);
  rpc_ = connection;
}

// A client that misses it learns of the move at its next call.
void Peer::tell_of_move() {
  const std::lock_guard lock(rpc_mutex_);
  if (zap_rpc_call_t call = nullptr;
      rpc_ != nullptr &&
      zap_rpc_call(&call, rpc_, region::kMovedNotice, nullptr, 0, -1) == ZAP_ERR_OK) {
    zap_rpc_call_free(call);
  }
}

bool Call::is_awaited() const { return request_ != nullptr && !zap_rpc_abandoned(request_); }

void Call::share(zap_map_t map, const std::string& message) const {
  cli::check(zap_rpc_share(zap_rpc_of_request(request_), map, message.data(), message.size()));
}

void Call::reply(const std::string& bytes) {
  if (request_ != nullptr) {
    zap_rpc_reply(std::exchange(request_, nullptr), bytes.data(), bytes.size());
  }
}

// A fault on this side is none of the client's usage, rights or network.
void Call::fail(const Failure& failure) {
  const bool own =
      failure.status() == ZAP_ERR_LOCAL_OPERATION || failure.status() == ZAP_ERR_LOCAL_PERMISSION;
  fail(own ? ZAP_ERR_REMOTE_OPERATION : failure.status(), failure.what());
}

void Call::fail(zap_err_t status, const char* cause) noexcept {
  if (request_ != nullptr) {
    zap_rpc_fail(std::exchange(request_, nullptr), status, cause);
  }
}

}  // namespace libzap::daemon
