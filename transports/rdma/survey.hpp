// What the kernel says of this host's devices, interfaces and routes.
#pragma once

#include "transports/rdma/inventory.hpp"

namespace libzap::rdma {

// Throws Failure, with ZAP_ERR_NOT_SUPPORTED, the cause and the remedy, if there is no device.
void require_device();
Inventory survey();

// Returns text that changes with the devices, or with the interfaces' states and addresses. It is
// much cheaper than a survey, which opens every device.
std::string fingerprint();

enum class AddressState : std::uint8_t { kUsable, kInterfaceDown, kRemoved };

// Returns the state of an address that this host had, or kUsable if the kernel will not say.
AddressState state_of_address(const SocketAddress& local);

// Returns the local address that the routing table picks for `destination`, or an empty one.
SocketAddress routed_source(const SocketAddress& destination);

// Returns whether the route to `destination` uses an iWARP device. Throws as require_device() does.
bool reached_by_iwarp(const SocketAddress& destination);

// Explains why `destination` could not be resolved, as far as this host's own state shows.
std::string why_unresolved(const SocketAddress& destination, const SocketAddress& source,
                           int error);

}  // namespace libzap::rdma
