// The shm transport: the stream protocol over shared rings, between processes of one host.
#include <charconv>

#include "transports/shm/ring_pipe.hpp"
#include "transports/stream/acceptor.hpp"
#include "transports/stream/table.hpp"

namespace libzap::shm {
namespace {

constexpr std::array<const char*, 3> kOptions{"mode", "fd", nullptr};

std::optional<mode_t> mode_option(zap_link_t link, bool applies) {
  const std::string text = option(link, "mode");
  if (text.empty()) {
    return std::nullopt;
  }
  mode_t mode = 0;
  const char* end = text.data() + text.size();
  if (const auto parsed = std::from_chars(text.data(), end, mode, 8);
      parsed.ec != std::errc() || parsed.ptr != end || mode > ACCESSPERMS || !applies) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "'mode={}' must be octal permissions, such as 660, for a listener on a path",
                  text);
  }
  return mode;
}

auto listen(zap_link_t link, const sockaddr* address, socklen_t len) {
  const auto mode = mode_option(link, address->sa_family == AF_UNIX);
  Fd socket = stream::given_socket(link, SOCK_SEQPACKET);
  const auto binding = std::make_shared<Binding>(link, socket, SocketName(address, len));
  if ((mode && chmod(binding->name().path(), *mode) != 0) ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw system_failure("");
  }
  zap_tp_names(link, binding->name().server().get(), nullptr);
  return std::make_unique<stream::Acceptor>(
      link, std::move(socket), [binding](zap_link_t peer, Fd accepted, const auto& /*remote*/) {
        zap_tp_names(peer, binding->name().server().get(), binding->name().client().get());
        return std::make_unique<RingPipe>(peer, std::move(accepted));
      });
}

auto dial(zap_link_t link, const sockaddr* address, socklen_t len) {
  mode_option(link, false);
  stream::refuse_given_socket(link);
  const SocketName server(address, len);
  zap_tp_names(link, server.client().get(), server.server().get());
  return std::make_unique<RingPipe>(link, server);
}

zap_transport make_table() {
  zap_transport table = stream::table_for<listen, dial>(
      "shm", ZAP_CAP_IDENTITY | ZAP_CAP_DIRECT | ZAP_CAP_PATHS | ZAP_CAP_WRITE_ACK);
  table.options = kOptions.data();
  return table;
}

}  // namespace
}  // namespace libzap::shm

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::shm::make_table();
  return &table;
}
