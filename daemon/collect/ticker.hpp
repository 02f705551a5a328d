#pragma once

#include "cli/main_loop.hpp"
#include "protocol/protocol.hpp"
#include "support/time.hpp"

namespace libzap::daemon {

// Ticks at an offset after each multiple of a period in Unix time, so that hosts can keep in step.
class Ticker {
 public:
  struct Tick {
    std::uint64_t count;     // above 1 if some were missed
    Clock::time_point next;  // when the next tick is due
  };

  // With a period of 0 it never ticks. Without an offset, the hash of the name picks one.
  Ticker(cli::MainLoop& loop, const region::PublishRequest& schedule,
         std::function<void(const Tick&)> action);

  [[nodiscard]] std::chrono::milliseconds period() const { return period_; }

 private:
  [[nodiscard]] Clock::time_point after(Clock::time_point time) const;
  void tick();

  const std::chrono::milliseconds period_;
  const std::chrono::milliseconds offset_;
  const std::function<void(const Tick&)> action_;
  cli::MainLoop::Timer timer_;
  Clock::time_point due_;
};

}  // namespace libzap::daemon
