#pragma once

#include "daemon/store/catalog.hpp"

namespace libzap::daemon {

// Removes the regions that have gone unused for as long as they may. The server owns it, on the
// main thread.
class Expiry : Immovable {
 public:
  Expiry(Scheduler& scheduler, Catalog& catalog);

  // It looks at every region after each start(), as their limits may have changed.
  void start();
  void stop();

 private:
  [[nodiscard]] Time due_time_of(const Region& region) const;
  void plan(Time time);
  Task<> sweep();

  Scheduler& scheduler_;
  Catalog& catalog_;
  cli::MainLoop::Timer timer_;
  Time planned_ = kNever;
  Time not_before_;  // so that sweeps take a small share of the time
  bool running_ = false;
};

}  // namespace libzap::daemon
