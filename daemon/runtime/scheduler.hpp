#pragma once

#include "cli/main_loop.hpp"
#include "daemon/runtime/outcome.hpp"
#include "support/async/event.hpp"

namespace libzap::daemon {

// Runs the daemon's coroutines on the main thread. They take turns only where they await, so what
// they share needs no lock, but may have changed after each co_await.
class Scheduler final : public Executor {
 public:
  explicit Scheduler(cli::MainLoop& loop);

  [[nodiscard]] cli::MainLoop& loop() const { return loop_; }

  // Runs a task up to its first suspension, and leaves it to finish. Its failure is only logged.
  // The task must keep alive whatever it uses.
  void spawn(Task<> task);

  // Turns the main loop until no task is left. Meanwhile every wait that has a deadline fails.
  void finish_all();

 private:
  Detached supervise(Task<> task);
  void wake() noexcept override;
  void on_ready();
  void arm();

  cli::MainLoop& loop_;
  Fd doorbell_;
  cli::MainLoop::Timer ready_;  // fires at the doorbell, or at the next deadline
  Time armed_for_ = kNever;
  std::size_t tasks_ = 0;
};

// Runs several tasks at once, and reports their failures as one.
class TaskGroup {
 public:
  explicit TaskGroup(Scheduler& scheduler) : scheduler_(scheduler) {}

  void spawn(Task<> task);
  void add_failure(const Outcome& outcome) { state_->add_failure(outcome); }

  // Waits for all the tasks, and throws if any has failed.
  Task<> join();

 private:
  struct State {
    void add_failure(const Outcome& outcome);

    std::size_t unfinished = 0;
    Event task_ended;
    Outcome failure;
  };

  static Task<> run_member(std::shared_ptr<State> state, Task<> task);

  Scheduler& scheduler_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace libzap::daemon
