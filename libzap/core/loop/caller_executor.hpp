#pragma once

#include <zap/region.h>

#include "libzap/core/loop/signal.hpp"
#include "support/async/task.hpp"
#include "support/failure.hpp"

namespace libzap {

// Runs one task on the thread of a blocking call. Between the task's steps that thread waits in
// its group's way, so it turns the loop of a passive group.
class CallerExecutor final : public Executor {
 public:
  // Throws Failure if this thread may not wait for the group. Null is the transports' own threads.
  CallerExecutor(Group* group, PollMode poll);

  template <typename T>
  T run(Task<T> task) {
    for (task.start(*this); !task.is_done(); run_ready()) {
      wait_for_work();
    }
    try {
      return task.take_result();
    } catch (const Failure&) {
      throw_if_interrupted();  // whatever the task has made of that
      throw;
    }
  }

  [[nodiscard]] bool may_block() const override { return true; }
  [[nodiscard]] bool is_interruptible() const override { return interrupt_ != nullptr; }
  void check_interrupt() override;

  static inline thread_local const zap_interrupt* thread_interrupt = nullptr;

 private:
  void poll_interrupt();
  void throw_if_interrupted() const;
  void wake() noexcept override;
  void wait_for_work();

  Group* const group_;
  const PollMode poll_;
  const zap_interrupt* const interrupt_ = thread_interrupt;
  Time next_poll_ = kNever;  // of the interrupt
  Signal signal_;
  std::atomic<bool> woken_ = false;
};

}  // namespace libzap
