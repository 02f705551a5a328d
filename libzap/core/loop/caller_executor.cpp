#include "libzap/core/loop/caller_executor.hpp"

namespace libzap {

CallerExecutor::CallerExecutor(Group* group, PollMode poll) : group_(group), poll_(poll) {
  check_may_wait(group);
}

void CallerExecutor::wake() noexcept {
  woken_ = true;
  signal_.notify();
  if (group_ != nullptr && !IoThread::inside(group_)) {  // the end of a turn would wake the waiters
    group_->wake();
  }
}

void CallerExecutor::wait_for_work() {
  signal_.wait(group_, poll_, next_deadline(), [this] { return woken_.load(); });
  woken_ = false;
}

}  // namespace libzap
