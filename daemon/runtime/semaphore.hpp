#pragma once

#include "support/async/async_mutex.hpp"
#include "support/async/event.hpp"

namespace libzap::daemon {

// Lets a limited number of the main thread's coroutines go ahead at once, in the order in which
// they asked.
class Semaphore : Immovable {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const noexcept {
      ++semaphore->free_;
      semaphore->released_.notify_all();
    }
  };
  using Guard = std::unique_ptr<Semaphore, Release>;

  explicit Semaphore(std::size_t count) : free_(count) {}

  Task<Guard> acquire();

 private:
  std::size_t free_;
  AsyncMutex queue_;
  Event released_;
};

}  // namespace libzap::daemon
