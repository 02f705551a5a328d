// What the server says of itself.
#pragma once

#include "daemon/peers/listeners.hpp"
#include "daemon/service/service.hpp"

namespace libzap::daemon {

// The reloads, or the restarts in place.
struct Attempts {
  std::uint64_t total = 0;
  std::uint64_t failed = 0;
  std::string last_failure;  // empty if the last one worked
};

struct Report {
  // The status as JSON, from status.cpp. Only an admin is told of other identities' connections.
  [[nodiscard]] std::string status(const Identity& asker) const;

  // The metrics in Prometheus's text format, from metrics.cpp.
  [[nodiscard]] std::string metrics() const;

  const Catalog& catalog;
  const Checkpointer& checkpointer;
  const Faults& faults;
  const Service& service;
  const Listeners& listeners;
  const Attempts& reloads;
  const Attempts& restarts;
  std::chrono::system_clock::time_point started = std::chrono::system_clock::now();
};

}  // namespace libzap::daemon
