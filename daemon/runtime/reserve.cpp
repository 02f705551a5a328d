#include "daemon/runtime/reserve.hpp"

#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <new>
#include <utility>

#include "support/bytes.hpp"
#include "support/failure.hpp"

namespace libzap::daemon::reserve {
namespace {

// It is never touched, so it counts only against limits on what is promised.
constexpr std::size_t kSize = 16 * kMiB;

std::atomic<void*> pages;

// Threads may be refused at the same moment, so each gets another try for each spending.
void spend() {
  static std::mutex mutex;
  static unsigned spendings = 0;
  thread_local unsigned tried_after = 0;
  const std::lock_guard lock(mutex);
  if (void* spare = pages.exchange(nullptr)) {
    munmap(spare, kSize);
    ++spendings;
  }
  if (std::exchange(tried_after, spendings) == spendings) {
    throw std::bad_alloc();
  }
}

// Made beforehand, as there will be no memory for it.
const Failure& shortage() {
  static const Failure failure(ZAP_ERR_RESOURCE, "the daemon is out of memory");
  return failure;
}

}  // namespace

void install() {
  shortage();
  require();
  std::set_new_handler(spend);
}

void require() {
  if (pages != nullptr) {
    return;
  }
  void* fresh = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) {
    throw Failure(shortage());
  }
  if (void* none = nullptr; !pages.compare_exchange_strong(none, fresh)) {
    munmap(fresh, kSize);
  }
}

}  // namespace libzap::daemon::reserve
