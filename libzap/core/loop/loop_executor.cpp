#include "libzap/core/loop/loop_executor.hpp"

#include "libzap/core/base/error.hpp"

namespace libzap {

LoopExecutor::LoopExecutor(std::shared_ptr<Group> group,
                           const std::function<IoThread&()>& choose_thread)
    : Runnable(static_cast<Counted&>(*this)), group_(std::move(group)) {
  runner_ = &choose_thread();
}

LoopExecutor::~LoopExecutor() { --runner_->stats().endpoints; }

void LoopExecutor::spawn(Task<> task) {
  Detached supervisor = supervise(std::move(task));
  {
    const std::lock_guard lock(tasks_mutex_);
    if (tasks_ == 0 && group_) {
      group_->add_member(*this);
    }
    ++tasks_;
  }
  Counted::retain();
  supervisor.post(*this);
}

Detached LoopExecutor::supervise(Task<> task) {
  try {
    co_await Task<>(std::move(task));  // moved, so that all it keeps is gone before the idle signal
  } catch (const std::exception& error) {
    log(ZAP_LOG_INFO, error.what());
  }
  {
    const std::lock_guard lock(tasks_mutex_);
    if (--tasks_ == 0 && group_) {
      group_->remove_member(*this);
    }
  }
  idle_.notify();
  Counted::release();
}

void LoopExecutor::wait_until_idle() {
  if (!IoThread::inside(group_.get())) {
    idle_.wait(group_.get(), PollMode::kSleep, kNever, [this] { return tasks_ == 0; });
  }
}

void LoopExecutor::abort() {
  Lock lock(mutex_);
  aborted_ = true;
  schedule(std::move(lock));
}

void LoopExecutor::run(IoThread& thread) noexcept {
  {
    const Lock lock(mutex_);
    scheduled_ = false;
    if (aborted_) {
      cancel_waits("the group has been freed");
    }
  }
  run_ready();
  thread.set_alarm(*this, next_deadline());
}

}  // namespace libzap
