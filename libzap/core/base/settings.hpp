// What the environment sets. zap(7) has the table.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "support/bytes.hpp"

namespace libzap {

enum class PollMode : std::uint8_t { kSleep, kAdaptive, kBusy };

// Read by zap_new(). An accepted endpoint has its listener's.
struct Settings {
  PollMode poll = PollMode::kSleep;
  bool callers_poll = true;  // in blocking calls on regions, unless `poll` was set to sleep
  std::size_t threads_per_pool = 1;
  std::size_t rail = 0;  // from 1, for a connection that is to have that rail's thread
  std::uint64_t queue_max = 256 * kMiB;
  unsigned queue_depth = 0;  // the transport's own, unless a group sets it
  std::chrono::milliseconds handshake_timeout{10'000};
  std::chrono::milliseconds peer_timeout{20'000};
  bool timeouts_are_clients = false;  // a region client's option has replaced those two

  void set_poll(PollMode mode) {
    poll = mode;
    callers_poll = mode != PollMode::kSleep;
  }

  // Throws Failure, naming the variable, for a value that makes no sense.
  static Settings from_environment();
};

// The number of thread pools of a transport that is loaded now.
std::size_t pool_count_from_environment();

// Empty if it is not set. A set-user-ID program sees none.
std::string_view environment(const char* name);

}  // namespace libzap
