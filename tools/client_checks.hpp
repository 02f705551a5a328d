#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

#include "cli/connect.hpp"

namespace libzap::tools {

// For the doctor. Each uses the request's one address, and throws Failure with the step and its
// cause. `passed` is told of each step that has worked.
using OnStepPassed = std::function<void(const std::string& step)>;

// Logs in, and reads up to `length` bytes of a region if it may read one.
void try_login(const cli::ConnectOptions& daemon, std::size_t length,
               const OnStepPassed& on_passed);

// Every operation, with each byte checked, on regions that it makes and removes; then silence for
// `quiet`, which the connection must outlast; and then a second connection.
void run_thorough_checks(const cli::ConnectOptions& daemon, std::chrono::milliseconds quiet,
                         const OnStepPassed& on_passed);

}  // namespace libzap::tools
