#include "daemon/store/expiry.hpp"

#include "support/units.hpp"

namespace libzap::daemon {

using std::chrono::milliseconds;

Expiry::Expiry(Scheduler& scheduler, Catalog& catalog)
    : scheduler_(scheduler), catalog_(catalog), timer_(scheduler.loop(), [this] {
        planned_ = kNever;
        scheduler_.spawn(sweep());
      }) {
  catalog.when_listed([this](const Region& region) { plan(due_time_of(region)); });
}

void Expiry::start() {
  running_ = true;
  plan(Clock::now());
}

void Expiry::stop() {
  running_ = false;
  planned_ = kNever;
  timer_.stop();
}

// For a region in use, this is the earliest time at which it could expire.
Time Expiry::due_time_of(const Region& region) const {
  const milliseconds lifetime(catalog_.expire_ms_of(region));
  return lifetime == milliseconds() ? kNever
                                    : std::min(region.unused_since(), Clock::now()) + lifetime;
}

void Expiry::plan(Time time) {
  if (running_ && std::max(time, not_before_) < planned_) {
    planned_ = std::max(time, not_before_);
    timer_.start_at(planned_);
  }
}

Task<> Expiry::sweep() {
  constexpr int kRestPerWork = 100;
  constexpr milliseconds kShortestRest{100};
  const Time began = Clock::now();
  std::vector<RegionPtr> due;
  Time next = kNever;
  catalog_.visit_after("", [&](const RegionPtr& region) {
    if (const Time time = due_time_of(*region); time <= began) {
      due.push_back(region);
    } else {
      next = std::min(next, time);
    }
    return true;
  });
  not_before_ = began + kShortestRest + kRestPerWork * (Clock::now() - began);
  plan(next);
  for (const RegionPtr& region : due) {
    if (!running_ || catalog_.find(region->name()) != region) {
      continue;
    }
    if (!catalog_.is_served(*region)) {  // only the member that serves it knows of its use
      region->note_use();
    }
    if (const Time time = due_time_of(*region); time > Clock::now()) {
      plan(time);
      continue;
    }
    const milliseconds lifetime(catalog_.expire_ms_of(*region));
    region->note_use();  // so that a failure is not repeated at once
    if (const Outcome failure = co_await outcome_of(catalog_.remove(region))) {
      log::error("'{}' has expired, but stays: {}", region->name(), failure->what());
    } else {
      log::info("removed '{}', which had gone unused for {}", region->name(),
                format_duration(lifetime));
    }
  }
}

}  // namespace libzap::daemon
