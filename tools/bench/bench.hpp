// zapctl bench
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>

#include "cli/address.hpp"
#include "cli/connect.hpp"
#include "tools/bench/workload.hpp"

namespace libzap::bench {

struct Options {
  std::string op = "read";
  Workload workload;  // its `op` is set from the name above
  std::uint64_t connections = 1;
  double seconds = 3;
  std::uint64_t count = 0;  // for each connection, in place of `seconds`
  bool check_all = false;
  bool json = false;
  std::string region;  // If this is set, the benchmark runs on a new region of this name in zapd.
  cli::ConnectOptions daemon;
};

// Unless it is `open`, it serves only its own user.
void listen(std::span<const cli::Address> addresses, bool open);

void measure(std::span<const cli::Address> addresses, Options options,
             std::chrono::milliseconds timeout);

}  // namespace libzap::bench
