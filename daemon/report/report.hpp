// What the server says of itself.
#pragma once

#include "daemon/peers/listeners.hpp"
#include "daemon/service/service.hpp"

namespace libzap::daemon {

struct Reloads {
  std::uint64_t total = 0;
  std::uint64_t failed = 0;
  std::string last_failure;  // empty if the last one worked
};

struct Report {
  // status.cpp: JSON. Only an admin is told of other identities' connections.
  [[nodiscard]] std::string status(const Identity& asker) const;

  // metrics.cpp: Prometheus's text format.
  [[nodiscard]] std::string metrics() const;

  const Store& store;
  const Service& service;
  const Listeners& listeners;
  const Reloads& reloads;
  std::chrono::system_clock::time_point started = std::chrono::system_clock::now();
};

}  // namespace libzap::daemon
