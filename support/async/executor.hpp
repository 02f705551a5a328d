#pragma once

#include <coroutine>
#include <map>
#include <mutex>

#include "support/chain.hpp"
#include "support/immovable.hpp"
#include "support/time.hpp"

namespace libzap {

class Executor;

// A suspended coroutine, and the executor that is to resume it.
struct Continuation {
  template <typename Promise>
  void suspend(std::coroutine_handle<Promise> suspended) noexcept {
    coroutine = suspended;
    executor = suspended.promise().executor;
  }

  // Any thread may call this, once for each suspension. It allocates nothing.
  void resume_later() noexcept;

  std::coroutine_handle<> coroutine;
  Executor* executor = nullptr;
  Continuation* next = nullptr;
};

using Continuations = Chain<Continuation, &Continuation::next>;

// Resumes coroutines, on one thread at a time. A coroutine stays on the executor that started it,
// so it needs no lock against the other coroutines there. A subclass supplies the thread.
class Executor : Immovable {
 public:
  // A wait that has a deadline.
  class Timeout {
   public:
    virtual void expire() noexcept = 0;

   protected:
    ~Timeout() = default;
  };
  using Timeouts = std::multimap<Time, Timeout*>;

  // Queues a coroutine. Any thread may call this.
  void post(Continuation& continuation) noexcept;

  // The remaining functions are for the executor's own thread.

  // Whether a coroutine may keep the thread for long, because no other work needs it.
  [[nodiscard]] virtual bool may_block() const { return false; }

  // An *interruptible* executor can be told to give up, and then cancels its waits for good.
  // check_interrupt() throws Failure once that has happened.
  [[nodiscard]] virtual bool is_interruptible() const { return false; }
  [[nodiscard]] bool is_interrupted() const { return is_interruptible() && is_cancelled(); }
  virtual void check_interrupt() {}

  Timeouts::iterator add_timeout(Time deadline, Timeout& timeout) {
    return timeouts_.emplace(deadline, &timeout);
  }
  void remove_timeout(Timeouts::iterator timeout) { timeouts_.erase(timeout); }

  // Throws Failure while waits are cancelled.
  void check_not_cancelled() const;

 protected:
  ~Executor() = default;

  // Asks for a call of run_ready(). It runs on the posting thread, under the queue's lock.
  virtual void wake() noexcept = 0;

  // Ends the waits that are due, and resumes the coroutines that are queued.
  void run_ready() noexcept;
  [[nodiscard]] Time next_deadline() const;

  // While a cause is set, every wait that has a deadline fails with that cause.
  void cancel_waits(const char* cause) { cancellation_ = cause; }
  [[nodiscard]] bool is_cancelled() const { return cancellation_ != nullptr; }

 private:
  Timeouts timeouts_;
  const char* cancellation_ = nullptr;

  std::mutex queue_mutex_;
  Continuations queue_;
};

}  // namespace libzap
