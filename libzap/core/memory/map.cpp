#include "libzap/core/memory/map.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <thread>

namespace libzap {
namespace {

std::atomic<std::uint64_t> next_serial = 1;

// How many local maps with rights there are, by the power of two that their length rounds up to.
std::array<std::atomic<std::int64_t>, 64> shareable;

void count(const Map& map, int change) {
  if (map.is_local() && map.access() != 0 && map.length() > 0) {
    shareable[std::min<std::size_t>(std::bit_width(map.length() - 1), shareable.size() - 1)] +=
        change;
  }
}

// A hook's reserved words hold the next hook, and the pointer that leads to this one.

zap_hook* next_of(zap_hook* hook) { return static_cast<zap_hook*>(hook->reserved[0]); }

void set_target(void* pointer, zap_hook* hook) {
  std::memcpy(pointer, static_cast<void*>(&hook), sizeof(void*));
}

void push(zap_hook*& list, zap_hook* hook) {
  hook->reserved[0] = list;
  hook->reserved[1] = static_cast<void*>(&list);
  if (list != nullptr) {
    list->reserved[1] = static_cast<void*>(hook->reserved);
  }
  list = hook;
}

void remove_and_run(zap_hook* hook) {
  set_target(hook->reserved[1], next_of(hook));
  if (next_of(hook) != nullptr) {
    next_of(hook)->reserved[1] = hook->reserved[1];
  }
  hook->reserved[1] = nullptr;
  hook->run(hook);
}

}  // namespace

Map::Map(std::uint64_t address, std::uint64_t length, unsigned access)
    : address_(address), length_(length), key_(next_serial++), access_(access & kAllAccess) {
  count(*this, 1);
}

std::uint64_t Map::longest_shareable() {
  std::uint64_t longest = 0;
  for (std::size_t bits = 0; bits < shareable.size(); ++bits) {
    longest = shareable[bits] > 0 ? std::uint64_t{1} << bits : longest;
  }
  return longest;
}

Map::Map(const zap_notice& rendezvous, std::uint64_t connection)
    : address_(rendezvous.map_address),
      length_(rendezvous.map_length),
      key_(rendezvous.map_key),
      connection_(connection),
      access_(rendezvous.map_access & (kAllAccess | ZAP_TP_ACCESS_ATOMIC)) {}

void Map::release() {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete this;
  }
}

void Map::drop_user() {
  if (users_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    reset_after_fork();
    revoke();
    count(*this, -1);
    release();
  }
}

bool Map::pin() {
  if ((pins_.fetch_add(1, std::memory_order_acquire) & kRevoked) == 0) {
    return true;
  }
  unpin();
  return false;
}

void Map::note_served(const zap_traffic& more) const {
  const auto add = [](std::uint64_t& total, std::uint64_t bytes) {
    if (bytes != 0) {
      std::atomic_ref(total).fetch_add(bytes, std::memory_order_relaxed);
    }
  };
  if (zap_traffic* total = traffic_) {
    add(total->read_bytes, more.read_bytes);
    add(total->written_bytes, more.written_bytes);
  }
}

void Map::revoke() {
  constexpr int kYieldsBeforeSleep = 100;
  pins_ |= kRevoked;
  for (int tries = 0; pins_ != kRevoked; ++tries) {
    if (tries < kYieldsBeforeSleep) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  const std::lock_guard lock(mutex_);
  while (anonymous_hooks_ != nullptr) {
    remove_and_run(anonymous_hooks_);
  }
  while (owned_hooks_ != nullptr) {
    remove_and_run(owned_hooks_);
  }
}

bool Map::hook(zap_hook* hook) {
  const std::lock_guard lock(mutex_);
  if (revoked()) {
    return false;
  }
  retain();
  push(hook->owner == nullptr ? anonymous_hooks_ : owned_hooks_, hook);
  return true;
}

zap_hook* Map::find_hook(const void* owner) {
  const std::lock_guard lock(mutex_);
  zap_hook* hook = owned_hooks_;
  while (hook != nullptr && hook->owner != owner) {
    hook = next_of(hook);
  }
  return hook;
}

void Map::unhook(zap_hook* hook) {
  {
    const std::lock_guard lock(mutex_);
    if (hook->reserved[1] != nullptr) {
      remove_and_run(hook);
    }
  }
  release();
}

void Map::forget_parent() {
  const std::lock_guard lock(process_mutex());
  if (fork_guard_.inherited()) {
    std::construct_at(&mutex_);
    anonymous_hooks_ = owned_hooks_ = nullptr;
    pins_ &= kRevoked;
    fork_guard_.renew();
  }
}

}  // namespace libzap
