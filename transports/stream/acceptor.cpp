#include "transports/stream/acceptor.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "support/units.hpp"
#include "transports/stream/connection.hpp"

namespace libzap::stream {

Fd given_socket(zap_link_t link, int type) {
  const std::string text = option(link, "fd");
  if (text.empty()) {
    return {};
  }
  const std::uint64_t number = parse_number(text).value_or(UINT64_MAX);
  Fd socket(number > INT_MAX ? -1 : fcntl(static_cast<int>(number), F_DUPFD_CLOEXEC, 0));
  const auto property = [&](int name) {
    int value = 0;
    socklen_t size = sizeof value;
    getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
    return value;
  };
  if (property(SO_ACCEPTCONN) == 0 || property(SO_TYPE) != type ||
      fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "'fd={}' is not a listening socket of this transport", text);
  }
  return socket;
}

void refuse_given_socket(zap_link_t link) {
  if (zap_tp_option(link, "fd", 0) != nullptr) {
    throw Failure(ZAP_ERR_PARAMETER, "the option 'fd' is for listeners");
  }
}

Acceptor::Acceptor(zap_link_t link, Fd socket, MakePipe make_pipe)
    : ListenerHandler(link), socket_(std::move(socket)), make_pipe_(std::move(make_pipe)) {
  watch(link, socket_.get(), ZAP_TP_READABLE);
  zap_tp_socket(link, socket_.get());
}

void Acceptor::take_peers(unsigned /*events*/) {
  constexpr int kPeersPerTurn = 64;
  watch(link(), socket_.get(), ZAP_TP_READABLE);
  for (int count = 0; count < kPeersPerTurn && accept_one(); ++count) {
  }
}

void Acceptor::stop() {
  zap_tp_socket(link(), -1);
  make_pipe_ = nullptr;
  if (!zap_tp_socket_is_kept(link())) {
    shutdown(socket_.get(), SHUT_RDWR);  // frees the port even if a child has the descriptor
  }
  socket_.reset();
}

bool Acceptor::accept_one() {
  SocketAddress remote;
  socklen_t size = sizeof remote;
  Fd socket(accept4(socket_.get(), remote.get(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
      pause_accepting(errno);
    }
    return false;
  }
  add_incoming_peer(link(), [&](zap_link_t peer) {
    return std::make_unique<Connection>(peer, make_pipe_(peer, std::move(socket), remote));
  });
  return true;
}

// Stops watching the socket for a while, after accept() has run out of resources. The peer stays in
// the backlog, and would otherwise wake this thread without end.
void Acceptor::pause_accepting(int error) {
  constexpr unsigned kPauseMs = 100;
  log(ZAP_LOG_WARN, "cannot take a new peer: {}", describe_errno(error));
  watch(link(), socket_.get(), 0);
  zap_tp_timer(link(), kPauseMs);
}

}  // namespace libzap::stream
