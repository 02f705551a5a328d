// The rdma transport: reliable connections over libibverbs and librdmacm.
#include "transports/plugin.hpp"

#include "transports/rdma/connection.hpp"
#include "transports/rdma/inspection.hpp"
#include "transports/rdma/listener.hpp"
#include "transports/rdma/selection.hpp"
#include "transports/rdma/survey.hpp"

namespace libzap::rdma {
namespace {

// RoCE counts as InfiniBand, whose connection manager it uses: that makes LDMS send the short form
// of its connect data, which is the one that fits.
zap_link_type link_type(const sockaddr* destination, std::size_t len) {
  bool iwarp = false;
  const zap_err_t status =
      attempt([&] { iwarp = reached_by_iwarp(SocketAddress(destination, len)); }, zap_tp_error);
  if (status != ZAP_ERR_OK) {
    errno = zap_zerr2errno(status);
    return ZAP_LINK_ERROR;
  }
  return iwarp ? ZAP_LINK_RDMA_IW : ZAP_LINK_RDMA_IB;
}

void pair(zap_link_t link, std::span<const sockaddr_storage> addresses,
          void (*report)(std::size_t index, const char* options, void* context), void* context) {
  std::vector<Destination> destinations;
  for (const sockaddr_storage& stored : addresses) {
    const SocketAddress address = SocketAddress::of(reinterpret_cast<const sockaddr*>(&stored));
    destinations.push_back({address, routed_source(address)});
  }
  const Options options = Options::of(link);
  const Inventory inventory = survey();
  const auto sources = pair_with_sources(inventory, options.selectors, destinations);
  for (std::size_t index = 1; index < sources.size(); ++index) {
    if (const std::optional<Source>& source = sources[index]) {
      const std::string text = fmt::format(
          ",dev={}{}", source->pin.empty() ? source->assigned.address.host() : source->pin,
          options.tos ? fmt::format(",tos={}", *options.tos) : "");
      report(index, text.c_str(), context);
    }
  }
}

zap_transport make_table() {
  zap_transport table = handler_table("rdma", kLongestPayload,
                                      ZAP_CAP_ISOLATION | ZAP_CAP_ATOMICS | ZAP_CAP_REGISTRATION);
  table.listen = [](zap_link_t link, const sockaddr* address, socklen_t len, void** self) {
    return start_link(
        self, [&] { return std::make_unique<Listener>(link, SocketAddress(address, len)); });
  };
  table.connect = [](zap_link_t link, const sockaddr* address, socklen_t len, const void* data,
                     std::size_t data_len, void** self) {
    return start_link(self, [&] {
      return std::make_unique<Connection>(link, SocketAddress(address, len),
                                          bytes_at(data, data_len));
    });
  };
  table.options = Options::kNames.data();
  table.link_type = link_type;
  table.inspect = [](zap_finding_fn_t report, void* context) {
    return attempt([&] { inspect(report, context); }, zap_tp_error);
  };
  table.pair = [](zap_link_t link, const sockaddr_storage* addresses, std::size_t count,
                  void (*report)(std::size_t, const char*, void*), void* context) {
    return attempt([&] { pair(link, {addresses, count}, report, context); }, zap_tp_error);
  };
  return table;
}

}  // namespace
}  // namespace libzap::rdma

const zap_transport* zap_plugin() {
  static const zap_transport table = libzap::rdma::make_table();
  return &table;
}
