#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "support/immovable.hpp"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace libzap {

// A futex lock for the data path, where one thread nearly always has it to itself. Unlike
// std::mutex, it is inlined, and it spins briefly before it sleeps.
class QuickMutex : Immovable {
 public:
  void lock() {
    if (!take()) [[unlikely]] {
      wait_and_take();
    }
    tell_sanitizer_of_lock(false);
  }

  bool try_lock() {
    const bool taken = take();
    if (taken) {
      tell_sanitizer_of_lock(true);
    }
    return taken;
  }

  // The next owner may destroy the mutex, so nothing is read once it is free.
  void unlock() {
#ifdef __SANITIZE_THREAD__
    __tsan_mutex_pre_unlock(this, 0);
    __tsan_mutex_post_unlock(this, 0);
#endif
    if (state_.exchange(kFree, std::memory_order_release) == kContended) [[unlikely]] {
      syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

 private:
  static constexpr int kFree = 0;
  static constexpr int kLocked = 1;
  static constexpr int kContended = 2;  // locked, and a thread may be asleep on it

  bool take() {
    int expected = kFree;
    return state_.compare_exchange_strong(expected, kLocked, std::memory_order_acquire);
  }

  [[gnu::noinline]] void wait_and_take() {
    constexpr int kSpins = 200;
    for (int spins = 0; spins < kSpins; ++spins) {
      if (state_.load(std::memory_order_relaxed) == kFree && take()) {
        return;
      }
    }
    while (state_.exchange(kContended, std::memory_order_acquire) != kFree) {
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kContended, nullptr);
    }
  }

  // The thread sanitizer then checks the order in which locks are taken.
  void tell_sanitizer_of_lock([[maybe_unused]] bool tried) {
#ifdef __SANITIZE_THREAD__
    const unsigned flags = tried ? __tsan_mutex_try_lock : 0;
    __tsan_mutex_pre_lock(this, flags);
    __tsan_mutex_post_lock(this, flags, 0);
#endif
  }

  std::atomic<int> state_ = kFree;
};

}  // namespace libzap
