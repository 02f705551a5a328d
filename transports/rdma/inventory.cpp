#include "transports/rdma/inventory.hpp"

#include <algorithm>
#include <array>

#include "support/bytes.hpp"

namespace libzap::rdma {
namespace {

// Returns whether `gid` belongs to `interface`. An IPoIB interface's hardware address ends in its
// port's GUID, as the port's GIDs do. An iWARP port's GID starts with its interface's MAC address.
bool carries(const Interface& interface, Fabric fabric, const Gid& gid) {
  constexpr std::size_t kIpoibAddress = 20;
  constexpr std::size_t kGuid = 8;
  constexpr std::size_t kMac = 6;
  const Bytes hardware = interface.hardware_address;
  const Bytes value = gid.value.s6_addr;
  if (fabric == Fabric::kInfiniBand) {
    return hardware.size() == kIpoibAddress &&
           std::ranges::equal(hardware.last(kGuid), value.last(kGuid));
  }
  return interface.index == gid.interface ||
         (fabric == Fabric::kIwarp && std::ranges::equal(hardware, value.first(kMac)));
}

}  // namespace

const Interface* Inventory::interface_of(const Port& port, const Gid& gid) const {
  const auto found = std::ranges::find_if(
      interfaces, [&](const Interface& each) { return carries(each, port.fabric, gid); });
  return found == interfaces.end() ? nullptr : &*found;
}

const Port* Inventory::port_of(unsigned interface) const {
  const auto named = std::ranges::find(interfaces, interface, &Interface::index);
  const auto found = std::ranges::find_if(ports, [&](const Port& port) {
    return named != interfaces.end() && std::ranges::any_of(port.gids, [&](const Gid& gid) {
             return carries(*named, port.fabric, gid);
           });
  });
  return found == ports.end() ? nullptr : &*found;
}

// A RoCE GID is one IP address, with IPv4 in its mapped form. Any other GID stands for all of its
// interface's addresses.
std::vector<Source> Inventory::sources() const {
  std::vector<Source> found;
  for (const Port& port : ports) {
    for (const Gid& gid : port.gids) {
      for (const Interface& interface : interfaces) {
        for (const Interface::Assigned& assigned : interface.addresses) {
          const in6_addr mapped = assigned.address.as_ipv6();
          if (carries(interface, port.fabric, gid) &&
              (port.fabric != Fabric::kRoce || IN6_ARE_ADDR_EQUAL(&mapped, &gid.value))) {
            found.push_back({&port, &gid, &interface, assigned});
          }
        }
      }
    }
  }
  return found;
}

const char* name_of(Fabric fabric) {
  return std::array{"InfiniBand", "RoCE", "iWARP"}[static_cast<std::size_t>(fabric)];
}

const char* name_of(GidType type) {
  return std::array{"IB", "RoCEv1", "RoCEv2"}[static_cast<std::size_t>(type)];
}

std::string text_of(const in6_addr& gid) { return SocketAddress::of(gid, 0).host(); }

}  // namespace libzap::rdma
