// The sock transport: the stream protocol over TCP.
#include "transports/sock/socket.hpp"
#include "transports/sock/socket_pipe.hpp"
#include "transports/stream/acceptor.hpp"
#include "transports/stream/table.hpp"

namespace libzap::sock {
namespace {

constexpr std::array<const char*, 2> kOptions{"fd", nullptr};

auto listen(zap_link_t link, const sockaddr* address, socklen_t len) {
  return std::make_unique<stream::Acceptor>(
      link, listen_on(link, {address, len}), [](zap_link_t peer, Fd socket, const auto& remote) {
        record_addresses(peer, socket, remote);
        return std::make_unique<SocketPipe>(peer, std::move(socket));
      });
}

auto dial(zap_link_t link, const sockaddr* address, socklen_t len) {
  return std::make_unique<SocketPipe>(link, connect_to(link, {address, len}));
}

zap_transport make_table() {
  zap_transport table = stream::table_for<listen, dial>("sock", ZAP_CAP_WRITE_ACK);
  table.arm = nullptr;
  table.options = kOptions.data();
  return table;
}

}  // namespace
}  // namespace libzap::sock

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::sock::make_table();
  return &table;
}
