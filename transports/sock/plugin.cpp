// The sock transport: the stream protocol over TCP.
#include "transports/plugin.hpp"

#include "transports/sock/socket.hpp"
#include "transports/sock/socket_pipe.hpp"
#include "transports/stream/connection.hpp"

namespace libzap::sock {
namespace {

std::unique_ptr<stream::Connection> connection_over(zap_link_t link, Fd socket) {
  return std::make_unique<stream::Connection>(
      link, std::make_unique<SocketPipe>(link, std::move(socket)));
}

class Listener : public LinkHandler {
 public:
  Listener(zap_link_t link, const SocketAddress& address)
      : LinkHandler(link), socket_(listen_on(link, address)) {
    watch(link, socket_.get(), ZAP_TP_READABLE);
  }

  unsigned progress(int /*fd*/, unsigned /*events*/) override {
    constexpr int kPeersPerTurn = 64;
    watch(link(), socket_.get(), ZAP_TP_READABLE);
    for (int count = 0; count < kPeersPerTurn && accept_one(); ++count) {
    }
    return 0;
  }

  void stop() override {
    shutdown(socket_.get(), SHUT_RDWR);  // frees the port even if a child has the descriptor
    socket_.reset();
  }

 private:
  bool accept_one() {
    SocketAddress remote;
    socklen_t size = sizeof remote;
    Fd socket(accept4(socket_.get(), remote.get(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        rest(errno);
      }
      return false;
    }
    admit_peer(link(), [&](zap_link_t peer) {
      record_names(peer, socket, remote);
      return connection_over(peer, std::move(socket));
    });
    return true;
  }

  // The peer stays in the backlog, and would wake this thread without end.
  void rest(int error) {
    constexpr unsigned kRestMs = 100;
    log(ZAP_LOG_WARN, "cannot take a new peer: {}", describe_errno(error));
    watch(link(), socket_.get(), 0);
    zap_tp_timer(link(), kRestMs);
  }

  Fd socket_;
};

zap_transport make_table() {
  zap_transport table = handler_table("sock", stream::kLongestMessage);
  table.admit = nullptr;
  table.arm = nullptr;
  table.listen = [](zap_link_t link, const sockaddr* address, socklen_t len, void** self) {
    return start_link(
        self, [&] { return std::make_unique<Listener>(link, SocketAddress(address, len)); });
  };
  table.connect = [](zap_link_t link, const sockaddr* address, socklen_t len, const void* data,
                     std::size_t data_len, void** self) {
    return start_link(self, [&] {
      stream::Connection::check_greeting(bytes_at(data, data_len), ZAP_ERR_PARAMETER);
      auto connection = connection_over(link, connect_to(link, SocketAddress(address, len)));
      connection->connect(bytes_at(data, data_len));
      return connection;
    });
  };
  table.link_type = [](const sockaddr*, std::size_t) { return ZAP_LINK_SOCK; };
  return table;
}

}  // namespace
}  // namespace libzap::sock

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::sock::make_table();
  return &table;
}
