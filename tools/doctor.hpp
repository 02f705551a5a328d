#pragma once

#include <chrono>
#include <span>

#include "cli/handles.hpp"

namespace libzap::tools {

// zapctl doctor. It throws Fatal if it finds a fault.
void doctor(std::span<const cli::Address> servers, std::chrono::milliseconds timeout, bool json);

}  // namespace libzap::tools
