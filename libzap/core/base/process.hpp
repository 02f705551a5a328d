// State of the whole process, and what fork() does to it.
#pragma once

#include <atomic>
#include <mutex>

namespace libzap {

// Guards the loaded transports, their threads, the statistics records, the item depot and the
// allocations. It is held across fork(), so a child finds all of those whole. No single operation
// takes it.
std::recursive_mutex& process_mutex();

inline std::atomic<unsigned> forks_so_far;

// Goes up in a process as each of its forks begins, and again as that ends.
inline std::atomic<unsigned> fork_steps;

// Tells whether its owner was made before a fork, in the parent process. The parent's threads and
// devices do not exist in the child.
class ForkGuard {
 public:
  [[nodiscard]] bool inherited() const {
    return born_.load(std::memory_order_acquire) != forks_so_far.load(std::memory_order_relaxed);
  }
  void renew() { born_ = forks_so_far.load(); }

 private:
  std::atomic<unsigned> born_ = forks_so_far.load(std::memory_order_relaxed);
};

// An object that is never destroyed, because I/O threads outlive exit handlers.
template <typename T>
T& immortal() {
  static T* const object = new T();
  return *object;
}

}  // namespace libzap
