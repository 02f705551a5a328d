#include "libzap/core/process.hpp"

#include <pthread.h>

#include <memory>

namespace libzap {
namespace {

constinit std::recursive_mutex mutex;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                 [] {
                   std::construct_at(&mutex);  // its owner's thread id is not this process's
                   ++forks_so_far;
                 });
}

}  // namespace

std::recursive_mutex& process_mutex() { return mutex; }

}  // namespace libzap
