#include "support/async/executor.hpp"

#include "support/failure.hpp"

namespace libzap {

void Continuation::resume_later() noexcept { executor->post(*this); }

// The resumed coroutine may destroy the executor, so the lock is held to the end.
void Executor::post(Continuation& continuation) noexcept {
  const std::lock_guard lock(queue_mutex_);
  const bool was_empty = queue_.empty();
  queue_.push(&continuation);
  if (was_empty) {
    wake();
  }
}

void Executor::check_not_cancelled() const {
  if (is_cancelled()) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "{}", cancellation_);
  }
}

void Executor::run_ready() noexcept {
  if (!timeouts_.empty()) {
    const Time now = is_cancelled() ? kNever : Clock::now();
    while (!timeouts_.empty() && timeouts_.begin()->first <= now) {
      timeouts_.extract(timeouts_.begin()).mapped()->expire();
    }
  }
  std::unique_lock lock(queue_mutex_);
  Continuations ready = std::move(queue_);
  lock.unlock();
  while (const Continuation* continuation = ready.pop()) {
    continuation->coroutine.resume();
  }
}

Time Executor::next_deadline() const {
  return timeouts_.empty() ? kNever : timeouts_.begin()->first;
}

}  // namespace libzap
