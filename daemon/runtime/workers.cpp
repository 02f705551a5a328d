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

void Workers::add_thread_if_needed() {
  constexpr std::size_t kMostThreads = 4;
  if (unfinished_ >= threads_.size() && threads_.size() < kMostThreads) {
    const BlockedSignals blocked;
    outcome_of([this] { threads_.emplace_back([this] { serve(); }); });
  }
}

Task<> Workers::run(std::function<void()> work) {
  add_thread_if_needed();
  if (threads_.empty()) {  // blocking the main thread is better than losing a checkpoint
    throw_if(outcome_of(work));
    co_return;
  }
  Job job(work);
  {
    const std::lock_guard lock(mutex_);
    jobs_.push(&job);
    changed_.notify_one();
  }
  ++unfinished_;
  co_await job.done.wait();
  --unfinished_;
  throw_if(job.outcome);
}

void Workers::serve() {
  pthread_setname_np(pthread_self(), "zapd-worker");
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) {
      return;
    }
    Job& job = *jobs_.pop();
    lock.unlock();
    job.outcome = outcome_of(job.work);
    job.done.set();
  }
}

}  // namespace libzap::daemon
