#include "support/async/event.hpp"

namespace libzap {

// Returns whether the coroutine has to wait.
bool Event::Wait::enqueue() {
  const std::lock_guard lock(event_.mutex_);
  if (event_.set_) {
    return false;
  }
  if (deadline_ != kNever || (interruptible_ && executor->is_interruptible())) {
    executor->check_not_cancelled();
    timeout_ = executor->add_timeout(deadline_, *this);
  }
  event_.waiters_.push(this);
  return true;
}

void Event::Wait::expire() noexcept {
  timeout_.reset();
  const std::lock_guard lock(event_.mutex_);
  expired_ = event_.waiters_.remove(this);  // unless the event has just come
  if (expired_) {
    resume_later();
  }
}

bool Event::Wait::await_resume() {
  const std::lock_guard lock(event_.mutex_);  // which the thread that set the event may still have
  if (timeout_) {
    executor->remove_timeout(*timeout_);
  }
  if (expired_) {
    executor->check_not_cancelled();
  }
  return !expired_;
}

void Event::set() noexcept {
  const std::lock_guard lock(mutex_);
  set_ = true;
  resume_waiters();
}

void Event::reset() {
  const std::lock_guard lock(mutex_);
  set_ = false;
}

bool Event::is_set() const {
  const std::lock_guard lock(mutex_);
  return set_;
}

void Event::notify_all() noexcept {
  const std::lock_guard lock(mutex_);
  resume_waiters();
}

void Event::resume_waiters() noexcept {
  while (Continuation* waiter = waiters_.pop()) {
    waiter->resume_later();
  }
}

Task<> sleep_for(Clock::duration time) {
  Event never;
  co_await never.wait(Clock::now() + time);
}

}  // namespace libzap
