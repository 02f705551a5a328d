// The client and the server of zapctl bench.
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
  Workload workload;  // measure() sets `workload.op` from the name above.
  std::uint64_t connections = 1;
  std::uint64_t batch = 1;  // measure() multiplies `workload.size` by this number of ranges.
  double seconds = 3;
  // Unless this is 0, each connection stops after this many operations, and `seconds` does not
  // apply.
  std::uint64_t count = 0;
  bool check_all = false;
  bool json = false;
  std::string region;  // If this is set, the benchmark runs on a new region of this name in zapd.
  cli::ConnectOptions daemon;
};

// Runs the server until SIGINT or SIGTERM. Unless `open` is set, it serves only its own user.
void listen(std::span<const cli::Address> addresses, bool open);

// Runs the benchmark against the first of `addresses` that answers, and prints the result.
void measure(std::span<const cli::Address> addresses, Options options,
             std::chrono::milliseconds timeout);

}  // namespace libzap::bench
