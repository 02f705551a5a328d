#include "libzap/core/base/process.hpp"

#include <pthread.h>

#include <memory>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace libzap {
namespace {

constinit std::recursive_mutex mutex;

void before_fork() {
  mutex.lock();
  ++fork_steps;
}

void in_parent() {
  ++fork_steps;
  mutex.unlock();
}

void in_child() {
#ifdef __SANITIZE_THREAD__  // which would take it for still locked
  __tsan_mutex_pre_unlock(&mutex, 0);
  __tsan_mutex_post_unlock(&mutex, 0);
#endif
  std::construct_at(&mutex);  // its owner's thread id is not this process's
  ++forks_so_far;
  ++fork_steps;
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace

std::recursive_mutex& process_mutex() { return mutex; }

}  // namespace libzap
