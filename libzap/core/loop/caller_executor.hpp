#pragma once

#include "libzap/core/loop/signal.hpp"
#include "support/async/task.hpp"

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
    return task.take_result();
  }

  [[nodiscard]] bool may_block() const override { return true; }

 private:
  void wake() noexcept override;
  void wait_for_work();

  Group* const group_;
  const PollMode poll_;
  Signal signal_;
  std::atomic<bool> woken_ = false;
};

}  // namespace libzap
