#include "transports/rdma/survey.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>

#include "support/bytes.hpp"
#include "support/fd.hpp"
#include "transports/rdma/device.hpp"

namespace libzap::rdma {
namespace {

int number_in_file(const std::string& path, int fallback) {
  int value = 0;
  return std::ifstream(path) >> value ? value : fallback;
}

unsigned prefix_bits(const SocketAddress& mask) {
  const in6_addr bits = mask.as_ipv6();
  int count = mask.family() == AF_INET ? 80 : 0;  // the mapped form brings the other 16
  for (const unsigned char byte : bits.s6_addr) {
    count += std::popcount(byte);
  }
  return static_cast<unsigned>(count);
}

Owned<ifaddrs, freeifaddrs> interface_list() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) {
    throw system_failure("cannot list the network interfaces");
  }
  return Owned<ifaddrs, freeifaddrs>(list);
}

std::vector<Interface> survey_interfaces() {
  const auto list = interface_list();
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;
    const std::string name(label.substr(0, label.find(':')));  // an alias is no interface
    auto interface = std::ranges::find(interfaces, name, &Interface::name);
    if (interface == interfaces.end()) {
      interface = interfaces.insert(interface, {if_nametoindex(name.c_str()), name});
      interface->ipv6_enabled =
          number_in_file("/proc/sys/net/ipv6/conf/" + name + "/disable_ipv6", 1) == 0;
    }
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_PACKET) {
      // It may be longer than the array that is declared for it.
      const auto* link = reinterpret_cast<const sockaddr_ll*>(entry->ifa_addr);
      const auto* start = pointer_to(address_of(link) + offsetof(sockaddr_ll, sll_addr));
      interface->hardware_address.assign(start, start + link->sll_halen);
    } else if (const auto address = SocketAddress::of(entry->ifa_addr); !address.empty()) {
      interface->addresses.push_back({address, prefix_bits(SocketAddress::of(entry->ifa_netmask))});
    }
  }
  return interfaces;
}

Port survey_port(const Device& device, std::uint8_t number) {
  const ibv_port_attr attributes = device.port(number);
  const Fabric native =
      attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? Fabric::kRoce : Fabric::kInfiniBand;
  Port port{device.name(), number, device.is_iwarp() ? Fabric::kIwarp : native,
            name_of(attributes.state)};
  port.mtu = 128U << attributes.active_mtu;
  port.numa_node = number_in_file("/sys/class/infiniband/" + port.device + "/device/numa_node", -1);
  for (const ibv_gid_entry& entry : device.gids()) {
    if (entry.port_num == number && entry.gid_type <= IBV_GID_TYPE_ROCE_V2) {
      port.gids.push_back({entry.gid_index, std::bit_cast<in6_addr>(entry.gid),
                           static_cast<GidType>(entry.gid_type), entry.ndev_ifindex});
    }
  }
  return port;
}

bool has_entries(const char* folder) {
  std::error_code absent;
  return !std::filesystem::is_empty(folder, absent) && !absent;
}

// Returns the source among an inventory's that has this address, if any.
std::optional<Source> source_at(const Inventory& inventory, const SocketAddress& address) {
  for (const Source& source : inventory.sources()) {
    if (source.assigned.address == address.with_port(0)) {
      return source;
    }
  }
  return std::nullopt;
}

}  // namespace

void require_device() {
  if (!DeviceList().all().empty()) {
    return;
  }
  if (!has_entries("/sys/class/infiniband_verbs")) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "this kernel has no RDMA support loaded; run 'modprobe rdma_ucm', or try RDMA "
                  "without it in scripts/rdma-lab");
  }
  if (has_entries("/sys/class/infiniband")) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "no RDMA device can be used from here; install ibverbs-providers, and check that "
                  "/dev/infiniband is there");
  }
  throw Failure(ZAP_ERR_NOT_SUPPORTED,
                "this host has no RDMA device; load the adapter's driver, or add a Soft-RoCE one "
                "with 'scripts/soft-roce add INTERFACE'");
}

Inventory survey() {
  require_device();
  Inventory inventory{{}, survey_interfaces()};
  std::string failure = "the RDMA devices have gone";
  const DeviceList devices;
  for (ibv_device* each : devices.all()) {
    try {  // one that cannot be opened must not hide the rest
      const auto device = Device::open(ibv_get_device_name(each));
      for (unsigned number = 1; number <= device->limits().phys_port_cnt; ++number) {
        inventory.ports.push_back(survey_port(*device, static_cast<std::uint8_t>(number)));
      }
    } catch (const Failure& unusable) {
      failure = unusable.what();
    }
  }
  if (inventory.ports.empty()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "{}", failure);
  }
  return inventory;
}

std::string fingerprint() {
  std::string text;
  const DeviceList devices;
  for (ibv_device* device : devices.all()) {
    text += fmt::format("{} {} ", ibv_get_device_name(device), ibv_get_device_index(device));
  }
  const auto list = interface_list();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    text += fmt::format("{} {} {} ", entry->ifa_name, entry->ifa_flags,
                        SocketAddress::of(entry->ifa_addr).host());
  }
  return text;
}

AddressState state_of_address(const SocketAddress& local) {
  ifaddrs* first = nullptr;
  if (local.is_loopback() || local.is_wildcard() || getifaddrs(&first) != 0) {
    return AddressState::kUsable;
  }
  const Owned<ifaddrs, freeifaddrs> list(first);
  const in6_addr wanted = local.as_ipv6();
  AddressState address_state = AddressState::kRemoved;
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    const in6_addr assigned = SocketAddress::of(entry->ifa_addr).as_ipv6();
    if (IN6_ARE_ADDR_EQUAL(&assigned, &wanted)) {
      if ((entry->ifa_flags & IFF_RUNNING) != 0) {
        return AddressState::kUsable;
      }
      address_state = AddressState::kInterfaceDown;
    }
  }
  return address_state;
}

// Connecting a datagram socket sends nothing.
SocketAddress routed_source(const SocketAddress& destination) {
  const Fd probe(socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress source;
  socklen_t size = sizeof source;
  if (!probe || connect(probe.get(), destination.get(), destination.size()) != 0 ||
      getsockname(probe.get(), source.get(), &size) != 0) {
    return {};
  }
  return source;
}

bool reached_by_iwarp(const SocketAddress& destination) {
  require_device();
  const DeviceList devices;
  const auto count = static_cast<std::size_t>(std::ranges::count_if(devices.all(), is_iwarp));
  if (count == 0 || count == devices.all().size()) {
    return count != 0;
  }
  const Inventory inventory = survey();
  const auto source = source_at(inventory, routed_source(destination));
  return source && source->port->fabric == Fabric::kIwarp;
}

std::string why_unresolved(const SocketAddress& destination, const SocketAddress& source,
                           int error) {
  const Inventory inventory = survey();
  const SocketAddress local = source.empty() ? routed_source(destination) : source;
  if (local.empty()) {
    const auto down = std::ranges::find_if_not(inventory.ports, &Port::active);
    return down == inventory.ports.end()
               ? "this host has no route there"
               : fmt::format("this host has no route there, and port {} of {} is {}", down->number,
                             down->device, down->state);
  }
  const auto used = source_at(inventory, local);
  if (!used) {
    return fmt::format(
        "the route there starts at {}, which is on no RDMA port; use the peer's "
        "address on the RDMA network",
        local.host());
  }
  if (!used->port->active()) {
    return fmt::format("port {} of {} is {}", used->port->number, used->port->device,
                       used->port->state);
  }
  if (error == ETIMEDOUT || error == ENODATA || error == EHOSTUNREACH) {
    return fmt::format(
        "there is no neighbour entry for {} on {}, as nothing answers for it; check "
        "the address, and that the peer's link is up on the same network",
        destination.host(), used->interface->name);
  }
  return fmt::format("{} cannot resolve it: {}", used->port->device, describe_errno(error));
}

}  // namespace libzap::rdma
