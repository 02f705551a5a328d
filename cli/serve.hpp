#pragma once

#include <span>

#include "cli/server.hpp"

namespace libzap::cli {

// Serves on every address until SIGINT or SIGTERM. A listener that cannot start is fatal, but for
// a wildcard rdma one on a host without a device: unless `strict`, or there is no other, that one
// gets a warning and starts when a device appears.
void serve(std::span<const Address> addresses, bool strict, Server::Admit admit,
           const zap_rpc_options* rpc = nullptr);

}  // namespace libzap::cli
