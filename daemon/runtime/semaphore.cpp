#include "daemon/runtime/semaphore.hpp"

namespace libzap::daemon {

Task<Semaphore::Guard> Semaphore::acquire() {
  const AsyncMutex::Guard at_front = co_await queue_.acquire();
  while (free_ == 0) {
    co_await released_.wait();
  }
  --free_;
  co_return Guard(this);
}

}  // namespace libzap::daemon
