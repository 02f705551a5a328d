#include "daemon/store/waiters.hpp"

namespace libzap::daemon {

void Waiters::add(std::chrono::milliseconds patience, Done done) {
  const auto now = Clock::now();
  const auto added = by_deadline_.emplace(now + patience, Waiter{now, std::move(done)});
  if (added == by_deadline_.begin()) {
    timer_.start(patience);
  }
}

void Waiters::finish(const Outcome& outcome, Clock::time_point began) {
  std::vector<Done> due;
  std::erase_if(by_deadline_, [&](const auto& entry) {
    if (entry.second.came <= began) {
      due.push_back(entry.second.done);
    }
    return entry.second.came <= began;
  });
  for (const Done& done : due) {
    done(outcome);
  }
}

void Waiters::expire() {
  std::vector<Done> due;
  for (const auto now = Clock::now(); !empty() && by_deadline_.begin()->first <= now;) {
    due.push_back(std::move(by_deadline_.extract(by_deadline_.begin()).mapped().done));
  }
  if (!empty()) {
    timer_.start_at(by_deadline_.begin()->first);
  }
  for (const Done& done : due) {  // one of these may destroy this
    done(Failure(ZAP_ERR_TIMEOUT, "it has not answered in time"));
  }
}

}  // namespace libzap::daemon
