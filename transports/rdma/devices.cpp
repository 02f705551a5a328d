#include "transports/rdma/devices.hpp"

#include <algorithm>
#include <span>

#include "support/fd.hpp"
#include "transports/rdma/cm_channel.hpp"

namespace libzap::rdma {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_)) {
    if (!list_ || count_ == 0) {
      throw Failure(ZAP_ERR_NOT_SUPPORTED,
                    "this host has no RDMA device; without an adapter, add a Soft-RoCE one with "
                    "'rdma link add rxe0 type rxe netdev INTERFACE'");
    }
  }

  [[nodiscard]] std::span<ibv_device*> all() const {
    return {list_.get(), static_cast<std::size_t>(count_)};
  }

 private:
  int count_ = 0;
  Owned<ibv_device*, ibv_free_device_list> list_;
};

bool has_active_port(ibv_device* device) {
  const Owned<ibv_context, ibv_close_device> context(ibv_open_device(device));
  ibv_port_attr port{};
  for (std::uint8_t number = 1; context && ibv_query_port(context.get(), number, &port) == 0;
       ++number) {
    if (port.state == IBV_PORT_ACTIVE) {
      return true;
    }
  }
  return false;
}

}  // namespace

void require_active_device() {
  if (const DeviceList devices; std::ranges::none_of(devices.all(), has_active_port)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "no RDMA device has an ACTIVE port; see 'rdma link'");
  }
}

bool reached_by_iwarp(const SocketAddress& destination) {
  const DeviceList devices;
  const auto count = static_cast<std::size_t>(std::ranges::count_if(devices.all(), is_iwarp));
  if (count == 0 || count == devices.all().size()) {
    return count != 0;
  }
  // Connecting a datagram socket sends nothing, and picks the source address.
  const Fd probe(socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress source;
  socklen_t size = sizeof source;
  if (connect(probe.get(), destination.get(), destination.size()) != 0 ||
      getsockname(probe.get(), source.get(), &size) != 0) {
    throw system_failure("");
  }
  CmChannel channel;
  const CmId id = channel.new_id();
  if (rdma_bind_addr(id.get(), source.with_port(0).get()) != 0 || id->verbs == nullptr) {
    throw Failure(ZAP_ERR_ADDRESS, "no RDMA device leads there");
  }
  return is_iwarp(id->verbs->device);
}

}  // namespace libzap::rdma
