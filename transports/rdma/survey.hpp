// What the kernel says of this host's devices, interfaces and routes.
#pragma once

#include "transports/rdma/inventory.hpp"

namespace libzap::rdma {

// Throws Failure, with ZAP_ERR_NOT_SUPPORTED, the cause and the remedy, if there is no device.
void require_device();
Inventory survey();

// Text that changes with the devices, or with the interfaces' states and addresses. It is much
// cheaper than a survey, which opens every device.
std::string fingerprint();

enum class AddressState : std::uint8_t { kUsable, kInterfaceDown, kRemoved };

// What has become of an address that this host had. If the kernel will not say, it is usable.
AddressState state_of_address(const SocketAddress& local);

// The local address that the routing table picks for `destination`, or none.
SocketAddress routed_source(const SocketAddress& destination);

// Whether an iWARP device leads there. It throws as above.
bool reached_by_iwarp(const SocketAddress& destination);

// What this host alone shows of why `destination` was not found.
std::string why_unresolved(const SocketAddress& destination, const SocketAddress& source,
                           int error);

}  // namespace libzap::rdma
