#include "transports/sock/socket.hpp"

#include <netinet/tcp.h>

#include <algorithm>

#include "support/failure.hpp"
#include "transports/stream/acceptor.hpp"

namespace libzap::sock {
namespace {

void set_option(const Fd& socket, int level, int name, int value) {
  if (setsockopt(socket.get(), level, name, &value, sizeof value) != 0) {
    throw system_failure("cannot set a socket option");
  }
}

// An accepted socket inherits these from its listener.
void set_connection_options(zap_link_t link, const Fd& socket) {
  static constexpr int kLongestKeepaliveSeconds = 32767;
  const auto timeout_ms = static_cast<int>(zap_tp_peer_timeout_ms(link));
  const auto seconds = [](int ms) { return std::clamp(ms / 1000, 1, kLongestKeepaliveSeconds); };
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds(timeout_ms / 2));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds(timeout_ms / 10));
  // The kernel's timers run late by up to an eighth, so it is told less than the whole time.
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_ms - timeout_ms / 5);
}

Fd open_socket(zap_link_t link, const SocketAddress& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP));
  if (!socket) {
    throw system_failure("");
  }
  set_connection_options(link, socket);
  return socket;
}

}  // namespace

void record_addresses(zap_link_t link, const Fd& socket, const SocketAddress& remote) {
  SocketAddress local;
  socklen_t size = sizeof local;
  getsockname(socket.get(), local.get(), &size);
  zap_tp_names(link, local.get(), remote.get());
  // Within a host nothing is congested, and an algorithm that paces, as BBR does, only costs time.
  // Reno does not, and every user may choose it.
  if (!remote.empty() && (remote.unmapped().is_loopback() || remote.host() == local.host())) {
    setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
  }
}

Fd listen_on(zap_link_t link, const SocketAddress& address) {
  if (Fd given = stream::given_socket(link, SOCK_STREAM)) {
    set_connection_options(link, given);
    record_addresses(link, given, {});
    return given;
  }
  Fd socket = open_socket(link, address);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.family() == AF_INET6) {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (bind(socket.get(), address.get(), address.size()) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw system_failure("");
  }
  record_addresses(link, socket, {});
  return socket;
}

Fd connect_to(zap_link_t link, const SocketAddress& address) {
  stream::refuse_given_socket(link);
  Fd socket = open_socket(link, address);
  // The first read or write reports whether the connection succeeded.
  if (connect(socket.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
    throw system_failure("");
  }
  record_addresses(link, socket, address);
  return socket;
}

}  // namespace libzap::sock
