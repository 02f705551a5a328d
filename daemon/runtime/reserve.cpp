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

// The reserve's pages are never touched, so they use address space and commit charge, but no RAM.
constexpr std::size_t kSize = 16 * kMiB;

std::atomic<void*> pages;

// Several threads can run out of memory at once. Each may try once more after each release of the
// reserve.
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
