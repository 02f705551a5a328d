// What this host's RDMA devices are.
#pragma once

#include "support/socket_address.hpp"

namespace libzap::rdma {

// Throws Failure, with ZAP_ERR_NOT_SUPPORTED and the remedy, unless some port is ACTIVE.
void require_active_device();

// Whether the device that leads to `destination` is an iWARP one. Throws Failure if there is none.
bool reached_by_iwarp(const SocketAddress& destination);

}  // namespace libzap::rdma
