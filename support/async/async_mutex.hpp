#pragma once

#include <memory>

#include "support/async/task.hpp"

namespace libzap {

// A lock that a coroutine may hold while it is suspended. Waiters get it in the order in which
// they asked, and may be on different executors. Taking it cannot fail.
class AsyncMutex : Immovable {
 public:
  struct Unlock {
    void operator()(AsyncMutex* mutex) const noexcept { mutex->unlock(); }
  };
  using Guard = std::unique_ptr<AsyncMutex, Unlock>;

  // Awaiting this gives a Guard.
  class [[nodiscard]] Acquire : public std::suspend_always {
   public:
    explicit Acquire(AsyncMutex& mutex) : mutex_(mutex) {}

    template <typename Promise>
    bool await_suspend(std::coroutine_handle<Promise> waiter) noexcept {
      continuation_.suspend(waiter);
      return !mutex_.take_or_enqueue(continuation_);
    }
    [[nodiscard]] Guard await_resume() const noexcept { return Guard(&mutex_); }

   private:
    AsyncMutex& mutex_;
    Continuation continuation_;
  };

  Acquire acquire() { return Acquire(*this); }

 private:
  bool take_or_enqueue(Continuation& waiter) noexcept {
    const std::lock_guard lock(mutex_);
    if (locked_) {
      waiters_.push(&waiter);
    }
    return !std::exchange(locked_, true);
  }

  void unlock() noexcept {
    const std::lock_guard lock(mutex_);
    locked_ = !waiters_.empty();
    if (locked_) {
      waiters_.pop()->resume_later();
    }
  }

  std::mutex mutex_;
  bool locked_ = false;
  Continuations waiters_;
};

}  // namespace libzap
