#include "daemon/collect/ticker.hpp"

namespace libzap::daemon {
namespace {

using std::chrono::milliseconds;

// Pulls without an offset are grouped into time slots, so that the threads can sleep between them.
std::uint64_t offset_for(const region::PublishRequest& schedule) {
  constexpr std::uint64_t kTimeSlots = 50;
  if (schedule.offset_ms != region::kAny) {
    return schedule.every_ms == 0 ? 0 : schedule.offset_ms % schedule.every_ms;
  }
  return region::short_hash_of(region::bytes_of(schedule.name)) % kTimeSlots * schedule.every_ms /
         kTimeSlots;
}

}  // namespace

Ticker::Ticker(cli::MainLoop& loop, const region::PublishRequest& schedule,
               std::function<void(const Tick&)> action)
    : period_(schedule.every_ms),
      offset_(offset_for(schedule)),
      action_(std::move(action)),
      timer_(loop, [this] { tick(); }) {
  if (period_.count() > 0) {
    timer_.start_at(due_ = after(Clock::now()));
  }
}

Clock::time_point Ticker::after(Clock::time_point time) const {
  const auto in_unix = std::chrono::system_clock::now().time_since_epoch() + (time - Clock::now());
  return time + period_ - (in_unix + period_ - offset_) % period_;
}

void Ticker::tick() {
  const auto missed = std::max<std::int64_t>(0, (Clock::now() - due_) / period_);
  // From the middle of the period, so that a timer which is a little early does not tick twice.
  due_ = after(due_ + missed * period_ + Clock::duration(period_) / 2);
  timer_.start_at(due_);
  action_({static_cast<std::uint64_t>(missed) + 1, due_});
}

}  // namespace libzap::daemon
