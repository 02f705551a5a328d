#include "transports/rdma/selection.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "support/failure.hpp"

namespace libzap::rdma {
namespace {

[[noreturn]] void unmatched(const Selector& selector, std::string_view why) {
  throw Failure(ZAP_ERR_PARAMETER, "the device selector '{}' matches nothing: {}", selector.text,
                why);
}

bool names_port(const Selector& selector, const Port& port) {
  return (selector.device.empty() || selector.device == port.device) &&
         selector.port.value_or(port.number) == port.number;
}

bool names_source(const Selector& selector, const Source& source) {
  const Interface& interface = *source.interface;
  return names_port(selector, *source.port) &&
         selector.gid.value_or(source.gid->index) == source.gid->index &&
         (selector.address.empty() ||
          selector.address.shares_prefix(source.assigned.address, 128)) &&
         (selector.zone.empty() || selector.zone == interface.name ||
          selector.zone == std::to_string(interface.index));
}

// Returns what `selector` is waiting for, such as a port that is down. Throws Failure if waiting
// would not help.
std::string why_no_source(const Inventory& inventory, const Selector& selector) {
  for (const Source& source : inventory.sources()) {
    if (names_source(selector, source)) {
      return fmt::format("port {} of {} is {}", source.port->number, source.port->device,
                         source.port->state);
    }
  }
  if (!selector.address.empty()) {
    unmatched(selector,
              selector.zone.empty()
                  ? "no RDMA port has that address"
                  : fmt::format("{} does not carry that address for RDMA", selector.zone));
  }
  std::set<std::string> devices;
  const Port* named = nullptr;
  for (const Port& port : inventory.ports) {
    devices.insert(port.device);
    named = names_port(selector, port) && (named == nullptr || !named->active()) ? &port : named;
  }
  if (named == nullptr) {
    unmatched(selector, devices.contains(selector.device)
                            ? fmt::format("{} has no such port", selector.device)
                            : fmt::format("the devices here are {}", fmt::join(devices, ", ")));
  }
  if (named->active() && selector.gid) {
    unmatched(selector, std::ranges::count(named->gids, *selector.gid, &Gid::index) == 0
                            ? "there is no GID at that index; see zapctl info"
                            : "that GID is no address of its interface; is IPv6 disabled?");
  }
  return fmt::format("port {} of {} {}", named->number, named->device,
                     named->active() ? "has no IP address" : "is " + named->state);
}

std::string quoted(std::span<const Selector> selectors) {
  std::string text;
  for (const Selector& selector : selectors) {
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", selector.text);
  }
  return text;
}

// Returns the sources on ACTIVE ports that the selectors name, or all of them if there is no
// selector. Throws Failure if there are none.
std::vector<Source> select(const Inventory& inventory, std::span<const Selector> selectors) {
  const Selector all{"*"};
  const std::vector<Source> sources = inventory.sources();
  std::vector<Source> selected;
  std::string awaited;
  for (const Selector& selector : selectors.empty() ? std::span(&all, 1) : selectors) {
    const std::size_t before = selected.size();
    for (const Source& source : sources) {
      if (source.port->active() && names_source(selector, source)) {
        selected.push_back(source);
        selected.back().pin = selector.gid ? selector.text : "";
      }
    }
    if (selected.size() == before) {
      awaited = why_no_source(inventory, selector);
    }
  }
  if (selected.empty()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "no RDMA port is usable{}{}: {}",
                  selectors.empty() ? "" : " for ", quoted(selectors), awaited);
  }
  return selected;
}

// Returns whether a source can listen on, or reach, an address. A zone names the one interface that
// can.
bool on_its_link(const Source& source, const SocketAddress& address) {
  return source.assigned.address.family() == address.family() &&
         (address.zone() == 0 || address.zone() == source.interface->index);
}

void require_zone_up(const Inventory& inventory, const SocketAddress& address) {
  if (const Port* port = inventory.port_of(address.zone()); port != nullptr && !port->active()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "port {} of {} is {}", port->number, port->device,
                  port->state);
  }
}

void require_zone(const SocketAddress& address, std::span<const Selector> selectors) {
  if (address.is_link_local() && address.zone() == 0 && selectors.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "a link-local address needs its zone, as in [{}%eth0]",
                  address.host());
  }
}

}  // namespace

void require_active_port(const Inventory& inventory) {
  if (std::ranges::none_of(inventory.ports, &Port::active)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "no RDMA device has an ACTIVE port; see zapctl doctor");
  }
}

std::vector<Source> listening_sources(const Inventory& inventory,
                                      std::span<const Selector> selectors,
                                      const SocketAddress& address) {
  require_zone(address, selectors);
  require_zone_up(inventory, address);
  std::vector<Source> chosen;
  for (const Source& source : select(inventory, selectors)) {
    const SocketAddress& own = source.assigned.address;
    const bool wanted = address.is_wildcard()
                            ? address.family() == AF_INET6 || own.family() == AF_INET
                            : on_its_link(source, address) && own.shares_prefix(address, 128);
    // One address may be a GID of each RoCE version.
    const auto duplicate = std::ranges::find_if(
        chosen, [&](const Source& other) { return other.assigned.address == own; });
    if (wanted && duplicate == chosen.end()) {
      chosen.push_back(source);
    } else if (wanted && duplicate->pin != source.pin) {
      duplicate->pin.clear();  // several of its GIDs were asked for
    }
  }
  if (chosen.empty() && !selectors.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "the device selector {} has no such address",
                  quoted(selectors));
  }
  if (chosen.empty()) {
    throw Failure(address.zone() != 0 ? ZAP_ERR_PARAMETER : ZAP_ERR_ADDRESS,
                  "no ACTIVE RDMA port has the address {}; see zapctl info", address.host());
  }
  return chosen;
}

Source connecting_source(const Inventory& inventory, std::span<const Selector> selectors,
                         const SocketAddress& destination, const SocketAddress& routed) {
  require_zone(destination, selectors);
  require_zone_up(inventory, destination);
  std::vector<Source> sources = select(inventory, selectors);
  std::erase_if(sources, [&](const Source& source) { return !on_its_link(source, destination); });
  if (sources.empty() && !selectors.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "the device selector {} has no address that can reach {}",
                  quoted(selectors), destination.host());
  }
  if (sources.empty()) {
    throw Failure(destination.zone() != 0 ? ZAP_ERR_PARAMETER : ZAP_ERR_ADDRESS,
                  "no RDMA port has an address that can reach {}", destination.host());
  }
  return std::ranges::max(sources, {}, [&](const Source& source) {
    const SocketAddress& own = source.assigned.address;
    return std::tuple(own.is_link_local() == destination.is_link_local(),
                      own == routed.with_port(0),
                      own.shares_prefix(destination, source.assigned.prefix_bits),
                      source.gid->type != GidType::kRoceV1);
  });
}

std::vector<SocketAddress> offered_addresses(std::span<const Source> sources) {
  std::vector<SocketAddress> offered;
  for (const sa_family_t family : std::array<sa_family_t, 2>{AF_INET, AF_INET6}) {
    std::set<const Port*> ports;
    for (const Source& source : sources) {
      const SocketAddress& own = source.assigned.address;
      if (own.family() == family && !own.is_link_local() && !own.is_loopback() &&
          ports.insert(source.port).second) {
        offered.push_back(own);
      }
    }
  }
  return offered;
}

std::vector<std::optional<Source>> pair_with_sources(const Inventory& inventory,
                                                     std::span<const Selector> selectors,
                                                     std::span<const Destination> destinations) {
  const std::vector<Source> selected = select(inventory, selectors);
  std::map<const Port*, int> uses;
  std::vector<std::optional<Source>> pairs;
  for (const Destination& destination : destinations) {
    const auto is_route = [&](const Source& source) {
      return source.assigned.address == destination.routed.with_port(0);
    };
    std::vector<Source> sources = selected;
    std::erase_if(sources, [&](const Source& source) {
      const auto& [own, prefix_bits] = source.assigned;
      return !on_its_link(source, destination.address) ||
             (!is_route(source) && !own.shares_prefix(destination.address, prefix_bits));
    });
    if (sources.empty()) {
      pairs.emplace_back();
      continue;
    }
    const Source best = std::ranges::max(sources, {}, [&](const Source& source) {
      return std::tuple(-uses[source.port], is_route(source), source.gid->type != GidType::kRoceV1);
    });
    ++uses[best.port];
    pairs.emplace_back(best);
  }
  return pairs;
}

}  // namespace libzap::rdma
