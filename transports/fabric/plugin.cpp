// The fabric transport: the stream protocol in libfabric's messages, with RMA beside it.
#include "transports/fabric/fabric_pipe.hpp"
#include "transports/fabric/listener.hpp"
#include "transports/stream/table.hpp"

namespace libzap::fabric {
namespace {

auto listen(zap_link_t link, const sockaddr* address, socklen_t len) {
  return std::make_unique<Listener>(link, SocketAddress(address, len));
}

auto dial(zap_link_t link, const sockaddr* address, socklen_t len) {
  const Info info = find_provider(link, {address, len}, false);
  auto pipe = std::make_unique<FabricPipe>(link, open_fabric(*info), *info);
  pipe->start(*info, true);
  return pipe;
}

zap_transport make_table() {
  zap_transport table = stream::table_for<listen, dial>("fabric", ZAP_CAP_REGISTRATION);
  table.options = kOptions.data();
  table.link_type = [](const sockaddr*, std::size_t) { return ZAP_LINK_FABRIC; };
  table.inspect = [](zap_finding_fn_t report, void* context) {
    return attempt([&] { inspect(report, context); }, zap_tp_error);
  };
  return table;
}

}  // namespace
}  // namespace libzap::fabric

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::fabric::make_table();
  return &table;
}
