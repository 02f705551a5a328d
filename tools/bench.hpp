// zapctl bench
#pragma once

#include <chrono>
#include <span>
#include <string>

#include "cli/address.hpp"
#include "tools/bench/work.hpp"
#include "tools/regions.hpp"

namespace libzap::bench {

struct Options {
  std::string op = "read";
  Work work;  // its `op` is set from the name above
  std::uint64_t connections = 1;
  double seconds = 3;
  std::uint64_t count = 0;  // for each connection, in place of `seconds`
  bool check_all = false;
  bool json = false;
  tools::Request daemon;  // if it names a region, the work is on that
};

// Unless it is `open`, it serves only its own user.
void listen(std::span<const cli::Address> addresses, bool open);

void measure(std::span<const cli::Address> addresses, Options options,
             std::chrono::milliseconds timeout);

}  // namespace libzap::bench
