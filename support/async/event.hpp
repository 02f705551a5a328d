#pragma once

#include "support/async/task.hpp"

namespace libzap {

// Something that coroutines wait for. Any thread may set it, and its waiters may be on different
// executors. A waiter may destroy the event as soon as the last wait has ended.
class Event : Immovable {
 public:
  // Awaiting this gives true if the event came, and false at the deadline. A wait without a
  // deadline cannot fail.
  class [[nodiscard]] Wait final : public std::suspend_always,
                                   public Continuation,
                                   public Executor::Timeout {
   public:
    Wait(Event& event, Time deadline, bool interruptible = false)
        : event_(event), deadline_(deadline), interruptible_(interruptible) {}

    template <typename Promise>
    bool await_suspend(std::coroutine_handle<Promise> waiter) {
      suspend(waiter);
      return enqueue();
    }
    bool await_resume();

   private:
    bool enqueue();
    void expire() noexcept override;

    Event& event_;
    Time deadline_;
    std::optional<Executor::Timeouts::iterator> timeout_;
    const bool interruptible_;
    bool expired_ = false;
  };

  Wait wait(Time deadline = kNever) { return {*this, deadline}; }

  // A wait without a deadline that throws Failure if its executor is interrupted.
  Wait wait_or_interrupt() { return {*this, kNever, true}; }

  // Wakes the waiters. Until reset(), later waits end at once.
  void set() noexcept;
  void reset();
  [[nodiscard]] bool is_set() const;

  // Wakes the present waiters only.
  void notify_all() noexcept;

 private:
  void resume_waiters() noexcept;

  mutable std::mutex mutex_;
  bool set_ = false;
  Continuations waiters_;
};

Task<> sleep_for(Clock::duration time);

}  // namespace libzap
