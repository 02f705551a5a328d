#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "libzap/core/loop/group.hpp"

namespace libzap {

// Lets threads wait, in their group's way, for something that a callback brings about.
class Signal : Immovable {
 public:
  // False at the deadline. `done` must read only atomics. Throws Failure if it could never end.
  bool wait(Group* group, PollMode poll, Time deadline, const std::function<bool()>& done);

  // After what `done` looks at has changed.
  void notify();

 private:
  std::atomic<unsigned> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace libzap
