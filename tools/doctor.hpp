#pragma once

#include <chrono>
#include <span>

#include "cli/address.hpp"
#include "cli/connect.hpp"

namespace libzap::tools {

struct DoctorOptions {
  cli::ConnectOptions daemon;  // Only the identity and the key file are set.
  bool json = false;
  bool thorough = false;
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds peer_timeout{};
};

// Runs zapctl doctor. Throws Fatal if it finds a fault.
void doctor(std::span<const cli::Address> servers, const DoctorOptions& options);

}  // namespace libzap::tools
