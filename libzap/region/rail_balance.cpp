#include "libzap/region/rail_balance.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace libzap::region {
namespace {

constexpr double kShortestPiece = 16 * kKiB;
constexpr double kProbe = 32 * kKiB;  // the one piece that a rail gets while its rate is unknown
constexpr std::size_t kPiecesOnARail = 8;

// A rail whose rate is unknown counts as the fastest.
double rate_of(const RailLoad& rail, std::span<const RailLoad> rails) {
  return rail.rate > 0 ? rail.rate
                       : std::max(std::ranges::max(rails, {}, &RailLoad::rate).rate, 1.0);
}

// A piece takes only a moment, so that a rail which slows down holds little up.
double room_on(const RailLoad& rail) {
  constexpr Seconds kMoment = std::chrono::milliseconds(4);
  if (!rail.is_ready || rail.own_pieces >= (rail.rate > 0 ? kPiecesOnARail : 1)) {
    return 0;
  }
  return std::clamp<double>(rail.rate * (kMoment + rail.round_trip).count(), kProbe, kLongestPiece);
}

// The seconds after which the rails would all be done. One that is busy for longer gets no part.
double common_finish(std::span<const RailLoad> rails, double left) {
  double finish = HUGE_VAL;
  for (std::size_t round = 0; round < rails.size(); ++round) {
    double bytes = left;
    double rate = 0;
    for (const RailLoad& rail : rails) {
      const auto queued = static_cast<double>(rail.queued);
      if (const double own_rate = rate_of(rail, rails); queued / own_rate < finish) {
        bytes += queued;
        rate += own_rate;
      }
    }
    if (std::exchange(finish, bytes / rate) <= bytes / rate) {
      break;
    }
  }
  return finish;
}

}  // namespace

void Throughput::note_start(std::uint64_t bytes, Time now) {
  busy_since_ = queued_ == 0 ? now : busy_since_;
  queued_ += bytes;
}

// Trials of a slow rail take at most a twentieth of the time.
void Throughput::note_end(std::uint64_t bytes, bool measured, Time now) {
  constexpr Seconds kMemory = std::chrono::milliseconds(200);
  constexpr Clock::duration kBetweenTrials = std::chrono::milliseconds(250);
  const Clock::duration took = std::max(now - std::exchange(busy_since_, now), Clock::duration(1));
  queued_ -= bytes;
  if (measured && std::exchange(is_warm_, true)) {
    const double kept = std::exp(-((now - std::exchange(measured_at_, now)) / kMemory));
    bytes_ = bytes_ * kept + static_cast<double>(bytes);
    busy_ = busy_ * kept + took;
    next_trial_ = now + std::max(20 * took, kBetweenTrials);
  }
}

void Throughput::start_afresh() {
  bytes_ = 0;
  busy_ = {};
  is_warm_ = false;
}

double Throughput::rate() const { return bytes_ > 0 ? bytes_ / busy_.count() : 0; }

std::optional<Assignment> assign_piece(std::span<const RailLoad> rails, std::uint64_t left) {
  if (rails.empty()) {
    return std::nullopt;
  }
  const auto all = static_cast<double>(left);
  const double finish = common_finish(rails, all);
  const auto share_of = [&](const RailLoad& rail) {
    return finish * rate_of(rail, rails) - static_cast<double>(rail.queued);
  };
  const auto time_with = [&](const RailLoad& rail, double more) {
    return (static_cast<double>(rail.queued) + more) / rate_of(rail, rails);
  };
  const RailLoad* chosen = nullptr;
  for (const RailLoad& rail : rails) {
    if (room_on(rail) > 0 && (share_of(rail) >= kShortestPiece || rail.is_due_for_trial) &&
        (chosen == nullptr || time_with(rail, 0) < time_with(*chosen, 0))) {
      chosen = &rail;
    }
  }
  if (chosen == nullptr) {
    chosen = &*std::ranges::min_element(rails, {}, [&](const RailLoad& rail) {
      return time_with(rail, std::min(all, kShortestPiece));
    });
  }
  const double wanted = std::max(share_of(*chosen), kShortestPiece);
  const double bytes = std::min(all - wanted < kShortestPiece / 4 ? all : wanted, room_on(*chosen));
  if (bytes < 1) {
    return std::nullopt;
  }
  return Assignment{static_cast<std::size_t>(chosen - rails.data()),
                    static_cast<std::size_t>(bytes)};
}

// Striping costs the wake-ups of other threads, and the overlap with the operations before and
// after.
bool does_striping_pay(std::span<const RailLoad> rails, std::uint64_t bytes) {
  constexpr Seconds kWakeUps = std::chrono::microseconds(50);
  if (rails.size() < 2) {
    return false;
  }
  double sum = 0;
  for (const RailLoad& rail : rails) {
    if (rail.rate == 0 || rail.is_due_for_trial) {
      return true;
    }
    sum += rail.rate;
  }
  const auto size = static_cast<double>(bytes);
  return Seconds(size / rails.front().rate - size / sum) >
         2 * (rails.front().round_trip + kWakeUps);
}

}  // namespace libzap::region
