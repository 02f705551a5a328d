#include "libzap/region/errands.hpp"

#include <thread>
#include <utility>

#include "support/signals.hpp"

namespace libzap::region {
namespace {

thread_local const void* running_here = nullptr;

}  // namespace

void Errands::add(std::function<void()> errand) {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->running) {
    const BlockedSignals blocked;
    std::thread([shared = shared_] { shared->run(); }).detach();
    shared_->running = true;
  }
  shared_->queue.push_back(std::move(errand));
}

void Errands::Shared::run() {
  running_here = this;
  std::unique_lock lock(mutex);
  while (!queue.empty()) {
    auto errand = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    std::exchange(errand, nullptr)();
    lock.lock();
  }
  running = false;
  stopped.notify_all();
}

bool Errands::is_current() const { return running_here == shared_.get(); }

void Errands::await() const {
  std::unique_lock lock(shared_->mutex);
  shared_->stopped.wait(lock, [this] { return !shared_->running || is_current(); });
}

}  // namespace libzap::region
