#include "libzap/core/loop/caller_executor.hpp"

namespace libzap {
namespace {

constexpr std::chrono::milliseconds kPollPeriod{50};
constexpr const char* kInterrupted = "the call was interrupted";

}  // namespace

CallerExecutor::CallerExecutor(Group* group, PollMode poll) : group_(group), poll_(poll) {
  check_may_wait(group);
  if (interrupt_ != nullptr) {
    next_poll_ = Clock::now() + kPollPeriod;
  }
}

void CallerExecutor::poll_interrupt() {
  if (next_poll_ == kNever || Clock::now() < next_poll_) {
    return;
  }
  if (interrupt_->check(interrupt_->context)) {
    cancel_waits(kInterrupted);
    next_poll_ = kNever;
  } else {
    next_poll_ = Clock::now() + kPollPeriod;
  }
}

void CallerExecutor::check_interrupt() {
  poll_interrupt();
  throw_if_interrupted();
}

void CallerExecutor::throw_if_interrupted() const {
  if (is_cancelled()) {
    throw Failure(ZAP_ERR_INTERRUPTED, "{}", kInterrupted);
  }
}

void CallerExecutor::wake() noexcept {
  woken_ = true;
  signal_.notify();
  if (group_ != nullptr && !IoThread::inside(group_)) {  // the end of a turn would wake the waiters
    group_->wake();
  }
}

void CallerExecutor::wait_for_work() {
  signal_.wait(group_, poll_, std::min(next_deadline(), next_poll_),
               [this] { return woken_.load(); });
  woken_ = false;
  poll_interrupt();
}

}  // namespace libzap
