#pragma once

#include <map>

#include "daemon/runtime/workers.hpp"

namespace libzap::daemon {

using Clock = std::chrono::steady_clock;

// Callbacks that wait for something, each no longer than it likes.
class Waiters {
 public:
  // What has run out of time gets ZAP_ERR_TIMEOUT.
  explicit Waiters(cli::MainLoop& loop) : timer_(loop, [this] { expire(); }) {}

  void add(std::chrono::milliseconds patience, Done done);

  // Answers those that came no later than `began`.
  void finish(const Outcome& outcome, Clock::time_point began = Clock::time_point::max());

  [[nodiscard]] bool empty() const { return by_deadline_.empty(); }

 private:
  struct Waiter {
    Clock::time_point came;
    Done done;
  };

  void expire();

  cli::MainLoop::Timer timer_;
  std::multimap<Clock::time_point, Waiter> by_deadline_;
};

}  // namespace libzap::daemon
