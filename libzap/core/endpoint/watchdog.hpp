#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "libzap/core/base/settings.hpp"
#include "libzap/core/plugin/link.hpp"
#include "support/units.hpp"

namespace libzap {

// The deadline on an endpoint's wait for its peer. It counts ticks without progress, rather than
// time, so the data path reads no clock and a pause of this process is not held against the peer.
class Watchdog {
 public:
  enum class Wait : std::uint8_t { kNothing, kHandshake, kAnswer, kClose };

  // `progress` is any number that changes when the wait has got somewhere.
  struct Status {
    Wait wait = Wait::kNothing;
    std::uint64_t progress = 0;
    bool operator==(const Status&) const = default;
  };

  explicit Watchdog(const Settings& settings) : settings_(settings) {}

  // When to call check(). Ticks fall on a grid, so that one wake-up serves many endpoints.
  Time next_tick(Wait wait, Time now) {
    if (next_tick_ == kNever && wait != Wait::kNothing) {
      next_tick_ = now - now.time_since_epoch() % period() + period();
    }
    return next_tick_;
  }

  // Ends the link if its wait has made no progress for too long. The caller holds the link's lock.
  void check(Link& link, Status status, Time now) {
    if (expired(status, now)) {
      time_out(link, status.wait);
    }
  }

  void time_out(Link& link, Wait wait) const {
    const bool handshake = wait == Wait::kHandshake;
    const char* variable = handshake ? "ZAP_HANDSHAKE_TIMEOUT" : "ZAP_PEER_TIMEOUT";
    link.end_with(ZAP_ERR_TIMEOUT, [&] {
      return fmt::format("the peer did not {} within {} ({})",
                         handshake ? "complete the handshake" : "answer",
                         format_duration(limit(wait)),
                         settings_.timeouts_are_clients ? "the client's timeout" : variable);
    });
  }

  void restart() { last_ = {}; }

 private:
  static constexpr int kTicksPerLimit = 10;

  bool expired(Status status, Time now) {
    if (now < next_tick_) {
      return false;
    }
    next_tick_ = kNever;
    ticks_ = std::exchange(last_, status) == status ? ticks_ + 1 : 1;
    return status.wait != Wait::kNothing && ticks_ * period() >= limit(status.wait);
  }

  [[nodiscard]] std::chrono::milliseconds limit(Wait wait) const {
    return wait == Wait::kHandshake ? settings_.handshake_timeout : settings_.peer_timeout;
  }

  [[nodiscard]] Clock::duration period() const {
    return Clock::duration(std::min(limit(Wait::kHandshake), limit(Wait::kAnswer))) /
           kTicksPerLimit;
  }

  const Settings& settings_;
  Time next_tick_ = kNever;
  Status last_;
  std::int64_t ticks_ = 0;
};

}  // namespace libzap
