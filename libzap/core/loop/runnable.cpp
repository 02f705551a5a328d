#include "libzap/core/loop/runnable.hpp"

#include "libzap/core/loop/io_thread.hpp"

namespace libzap {

void Runnable::schedule(Lock lock) {
  IoThread* runner = runner_;
  if (runner != nullptr && !std::exchange(scheduled_, true)) {
    retain();
    lock.unlock();
    runner->enqueue(*this);
  }
}

}  // namespace libzap
