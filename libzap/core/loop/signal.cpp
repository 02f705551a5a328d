#include "libzap/core/loop/signal.hpp"

#include <thread>

namespace libzap {

bool Signal::wait(Group* group, PollMode poll, Time deadline, const std::function<bool()>& done) {
  using namespace std::chrono_literals;
  const bool passive = group != nullptr && group->passive();
  if (done() || (deadline == Time() && (!passive || IoThread::inside(group)))) {
    return done();
  }
  if (passive) {
    return group->drive_until(done, deadline);
  }
  check_may_wait(group);
  if (poll != PollMode::kSleep) {
    const Time until = poll == PollMode::kBusy ? deadline : std::min(deadline, Clock::now() + 50us);
    while (!done() && Clock::now() < until) {
      std::this_thread::yield();
    }
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  const bool finished = changed_.wait_until(lock, deadline, done);
  --sleepers_;
  return finished;
}

void Signal::notify() {
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }
}

}  // namespace libzap
