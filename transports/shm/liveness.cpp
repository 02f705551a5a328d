#include "transports/shm/liveness.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "support/failure.hpp"
#include "support/signals.hpp"

namespace libzap::shm {
namespace {

using Word = std::atomic<std::uint32_t>;

constinit std::mutex page_mutex;
std::weak_ptr<OwnLiveness>* current =
    nullptr;  // never destroyed, as I/O threads outlive exit handlers

Word& word_in(const Mapping& page) { return *reinterpret_cast<Word*>(page.data()); }

// Owns the futex until `stop_requested` is ready. `started` gets 0, or the errno value of the
// failure.
void own_futex(Mapping&& page, std::promise<int>&& started, std::future<void>&& stop_requested) {
  pthread_setname_np(pthread_self(), "zap_shm_alive");
  robust_list_head head{};
  robust_list entry{&head.list};
  head.list.next = &entry;
  head.futex_offset = static_cast<long>(address_of(page.data()) - address_of(&entry));
  word_in(page) = static_cast<std::uint32_t>(gettid());
  if (syscall(SYS_set_robust_list, &head, sizeof head) != 0) {
    started.set_value(errno);
    return;
  }
  started.set_value(0);
  stop_requested.wait();
  syscall(SYS_set_robust_list, nullptr, sizeof head);  // the list is about to go
  word_in(page) = 0;
}

// A child has no copy of the thread, and so needs a page of its own.
[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&page_mutex);
    current = nullptr;
  });
}

}  // namespace

OwnLiveness::OwnLiveness() {
  const Fd memory = create_sealed_memory("zap-liveness", sizeof(Word));
  page_ = reopen_read_only(memory);
  if (!page_) {
    throw system_failure("cannot open shared memory through /proc");
  }
  std::promise<int> started;
  std::future<int> error = started.get_future();
  const BlockedSignals blocked;
  try {
    std::thread(own_futex, Mapping(memory, sizeof(Word), true), std::move(started),
                stop_.get_future())
        .detach();
  } catch (const std::system_error& refusal) {
    throw system_failure("cannot start a thread", refusal.code().value());
  }
  if (const int number = error.get(); number != 0) {
    throw system_failure("cannot register a robust futex", number);
  }
}

std::shared_ptr<OwnLiveness> OwnLiveness::get() {
  const std::lock_guard lock(page_mutex);
  if (current == nullptr) {
    current = new std::weak_ptr<OwnLiveness>();
  }
  auto own = current->lock();
  if (!own) {
    *current = own = std::make_shared<OwnLiveness>();
  }
  return own;
}

PeerLiveness::PeerLiveness(const Fd& page) : page_(page, sizeof(Word), false) {}

bool PeerLiveness::is_alive() const { return (word_in(page_) & FUTEX_TID_MASK) != 0; }

}  // namespace libzap::shm
