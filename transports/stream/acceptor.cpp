#include "transports/stream/acceptor.hpp"

#include <sys/socket.h>

#include "transports/stream/connection.hpp"

namespace libzap::stream {

Acceptor::Acceptor(zap_link_t link, Fd socket, MakePipe make_pipe)
    : ListenerHandler(link), socket_(std::move(socket)), make_pipe_(std::move(make_pipe)) {
  watch(link, socket_.get(), ZAP_TP_READABLE);
}

void Acceptor::take_peers(unsigned /*events*/) {
  constexpr int kPeersPerTurn = 64;
  watch(link(), socket_.get(), ZAP_TP_READABLE);
  for (int count = 0; count < kPeersPerTurn && accept_one(); ++count) {
  }
}

void Acceptor::stop() {
  make_pipe_ = nullptr;
  shutdown(socket_.get(), SHUT_RDWR);  // frees the port even if a child has the descriptor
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
