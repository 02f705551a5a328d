#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <mutex>

#include "support/immovable.hpp"

namespace libzap {

#ifdef __SANITIZE_THREAD__
using QuickMutex = std::mutex;  // whose order the sanitizer checks
#else

// A mutex for the data path, where one thread nearly always has it to itself. It takes one atomic
// instruction, where std::mutex takes two and two calls. The price is that an unlock can miss a
// waiter that has only just come, so a waiter looks again after a short time.
class QuickMutex : Immovable {
 public:
  void lock() {
    if (!try_lock()) [[unlikely]] {
      wait_for_it();
    }
  }

  bool try_lock() { return taken_.exchange(1, std::memory_order_acquire) == 0; }

  // The next owner may destroy it, so nothing is read once it is free.
  void unlock() {
    const bool wanted = waiters_.load(std::memory_order_relaxed) != 0;
    taken_.store(0, std::memory_order_release);
    if (wanted) [[unlikely]] {
      syscall(SYS_futex, &taken_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

 private:
  [[gnu::noinline]] void wait_for_it() {
    constexpr int kSpins = 200;  // which outlast the gap in unlock(), unless that is preempted
    static constexpr timespec kLongestSleep{0, 1'000'000};
    ++waiters_;
    for (int spins = 0; taken_.load(std::memory_order_relaxed) != 0 || !try_lock();) {
      if (spins < kSpins) {
        ++spins;
      } else {
        syscall(SYS_futex, &taken_, FUTEX_WAIT_PRIVATE, 1, &kLongestSleep);
      }
    }
    --waiters_;
  }

  std::atomic<int> taken_ = 0;
  std::atomic<int> waiters_ = 0;
};

#endif

}  // namespace libzap
