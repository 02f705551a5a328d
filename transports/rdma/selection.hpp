// These functions choose the local addresses to bind, so that the connection manager uses the
// devices that were asked for. Each function throws Failure: ZAP_ERR_PARAMETER, quoting it, for
// what matches nothing, and ZAP_ERR_NOT_SUPPORTED if what matches is down.
#pragma once

#include <optional>
#include <span>

#include "transports/rdma/inventory.hpp"
#include "transports/rdma/selector.hpp"

namespace libzap::rdma {

// Returns one source for each address and device on which a listener on `address` is to listen.
std::vector<Source> listening_sources(const Inventory& inventory,
                                      std::span<const Selector> selectors,
                                      const SocketAddress& address);

// Returns the best source from which to reach `destination`. `routed` is the address that the
// routing table would pick, if any.
Source connecting_source(const Inventory& inventory, std::span<const Selector> selectors,
                         const SocketAddress& destination, const SocketAddress& routed);

// Returns the addresses that a wildcard listener offers as rails: one for each port and IP version,
// those of IPv4 first. A link-local address would mean nothing to a peer.
std::vector<SocketAddress> offered_addresses(std::span<const Source> sources);

// One of a peer's addresses, and the local address that the routing table picks for it, if any.
struct Destination {
  SocketAddress address;
  SocketAddress routed;
};

// Returns a source for each destination, if a selected one is on its network or is its route. The
// first destination already has its connection. The others get the least used ports.
std::vector<std::optional<Source>> pair_with_sources(const Inventory& inventory,
                                                     std::span<const Selector> selectors,
                                                     std::span<const Destination> destinations);

// Throws Failure, with ZAP_ERR_NOT_SUPPORTED, if no port is ACTIVE.
void require_active_port(const Inventory& inventory);

}  // namespace libzap::rdma
