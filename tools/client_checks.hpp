#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "cli/connect.hpp"

namespace libzap::tools {

// These are the checks that zapctl doctor makes as a client of zapd. Each uses the one address in
// `daemon`, calls `on_passed` after each step that works, and throws an Error that names the step
// that failed and the cause.
using OnStepPassed = std::function<void(const std::string& step)>;

// Logs in, and reads up to `length` bytes of a region if this client may read one.
void try_login(const cli::ConnectOptions& daemon, std::size_t length,
               const OnStepPassed& on_passed);

// Returns the client's rails. If it has several, it first reads a region over them for a while, if
// it may read one of 1 KiB or more.
std::vector<RailInfo> try_rails(const cli::ConnectOptions& daemon);

// Tries every operation on temporary regions, and checks each byte. Then it stays silent for
// `quiet`, which the connection must survive. Finally it makes new connections.
void run_thorough_checks(const cli::ConnectOptions& daemon, std::chrono::milliseconds quiet,
                         const OnStepPassed& on_passed);

}  // namespace libzap::tools
