#include "daemon/runtime/workers.hpp"

#include "support/signals.hpp"

namespace libzap::daemon {

Workers::~Workers() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

void Workers::run(std::function<void()> work, Done done) {
  constexpr std::size_t kMostThreads = 4;
  if (++unfinished_ > threads_.size() && threads_.size() < kMostThreads) {
    const BlockedSignals blocked;
    outcome_of([this] { threads_.emplace_back([this] { serve(); }); });
  }
  if (threads_.empty()) {  // a checkpoint matters more than the wait
    Outcome outcome = outcome_of(std::exchange(work, nullptr));
    report(std::move(done), std::move(outcome));
    return;
  }
  const std::lock_guard lock(mutex_);
  tasks_.push_back({std::move(work), std::move(done)});
  changed_.notify_one();
}

void Workers::serve() {
  pthread_setname_np(pthread_self(), "zapd-worker");
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (stopping_) {
      return;
    }
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    Outcome outcome = outcome_of(std::exchange(task.work, nullptr));
    report(std::move(task.done), std::move(outcome));
  }
}

void Workers::report(Done done, Outcome outcome) {
  loop_.post([this, done = std::move(done), outcome = std::move(outcome)] {
    --unfinished_;
    done(outcome);
  });
}

}  // namespace libzap::daemon
