#pragma once

#include "libzap/core/loop/signal.hpp"
#include "support/async/task.hpp"

namespace libzap {

// Runs tasks on an I/O thread, between the turns of its endpoints. It keeps itself alive, and is a
// member of its group, for as long as it has a task.
class LoopExecutor final : public Executor, public Counted, public Runnable {
 public:
  struct Release {
    void operator()(LoopExecutor* executor) const { executor->Counted::release(); }
  };
  using Handle = std::unique_ptr<LoopExecutor, Release>;

  // `choose_thread` must count one more endpoint on the thread that it returns.
  LoopExecutor(std::shared_ptr<Group> group, const std::function<IoThread&()>& choose_thread);

  // Queues a task, whose failure is only logged. Any thread may call this. It throws Failure if
  // the group has been freed, and the task then never starts.
  void spawn(Task<> task);

  // Blocks until no task is left. In one of the group's callbacks it returns at once.
  void wait_until_idle();

  void abort() override;

 private:
  ~LoopExecutor() override;

  Detached supervise(Task<> task);
  void wake() noexcept override { schedule(); }
  void run(IoThread& thread) noexcept override;

  const std::shared_ptr<Group> group_;
  bool aborted_ = false;  // under mutex_

  std::mutex tasks_mutex_;
  std::atomic<std::size_t> tasks_ = 0;
  Signal idle_;
};

}  // namespace libzap
