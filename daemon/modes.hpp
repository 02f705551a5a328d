// What zapd can be.
#pragma once

#include <cstdint>
#include <span>

#include "cli/client.hpp"

namespace libzap::daemon {

// Exports the region `default` until SIGINT or SIGTERM.
void run_server(std::span<const cli::Address> addresses, std::uint64_t size, bool strict);

// Plain zap peers: one stores a known sentence in the server's region, and one checks for it.
// `memory` has kCheckedBytes.
constexpr std::size_t kCheckedBytes = 1024;
void run_writer(cli::Client& client, const cli::Memory& memory);
void run_reader(cli::Client& client, const cli::Memory& memory);

}  // namespace libzap::daemon
