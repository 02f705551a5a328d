// The tls transport: the stream protocol in TLS 1.3 over TCP.
#include "transports/sock/socket.hpp"
#include "transports/stream/acceptor.hpp"
#include "transports/stream/table.hpp"
#include "transports/tls/tls_pipe.hpp"

namespace libzap::tls {
namespace {

auto listen(zap_link_t link, const sockaddr* address, socklen_t len) {
  const Context context = server_context(link);
  return std::make_unique<stream::Acceptor>(
      link, sock::listen_on(link, {address, len}),
      [context](zap_link_t peer, Fd socket, const auto& remote) {
        sock::record_addresses(peer, socket, remote);
        return std::make_unique<TlsPipe>(peer, server_session(context), std::move(socket));
      });
}

auto dial(zap_link_t link, const sockaddr* address, socklen_t len) {
  const SocketAddress server(address, len);
  Session session = client_session(link, server);
  return std::make_unique<TlsPipe>(link, std::move(session), sock::connect_to(link, server));
}

zap_transport make_table() {
  zap_transport table = stream::table_for<listen, dial>(
      "tls", ZAP_CAP_ENCRYPTION | ZAP_CAP_IDENTITY | ZAP_CAP_WRITE_ACK);
  table.arm = nullptr;
  table.options = kOptions.data();
  return table;
}

}  // namespace
}  // namespace libzap::tls

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::tls::make_table();
  return &table;
}
