#pragma once

#include <chrono>
#include <span>

#include "cli/address.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

struct Examination {
  Request request;  // its key, and whether to print JSON
  bool thorough = false;
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds peer_timeout{};
};

// zapctl doctor. It throws Fatal if it finds a fault.
void doctor(std::span<const cli::Address> servers, const Examination& examination);

}  // namespace libzap::tools
