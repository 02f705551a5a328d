// The modes of zapd, which -m chooses.
#pragma once

#include "cli/client.hpp"
#include "daemon/config/config.hpp"

namespace libzap::daemon {

// Exports regions until SIGINT or SIGTERM.
void run_server(const Arguments& arguments);

// Plain zap peers: one stores a known sentence in the server's region, and one checks for it.
// `memory` has kCheckedBytes.
constexpr std::size_t kCheckedBytes = 1024;
void run_writer(cli::Client& client, const cli::Buffer& memory);
void run_reader(cli::Client& client, const cli::Buffer& memory);

}  // namespace libzap::daemon
