#pragma once

#include <zap/ext.h>
#include <zap/transport.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "libzap/core/base/process.hpp"
#include "support/bytes.hpp"
#include "support/immovable.hpp"

struct zap_map {};

namespace libzap {

constexpr unsigned kAllAccess = unsigned{ZAP_ACCESS_READ} | unsigned{ZAP_ACCESS_WRITE};

// A range of memory: this process's own, or a peer's as one endpoint may reach it.
//
// *Users* are the application's references; when the last goes, the memory is revoked. retain()
// only keeps this object. *Pins* put off the revocation while the library touches the memory.
class Map : public zap_map, Immovable {
 public:
  Map(std::uint64_t address, std::uint64_t length, unsigned access);
  Map(const zap_notice& rendezvous, std::uint64_t connection);

  static std::uint64_t longest_shareable();  // as zap_tp_longest_map()

  [[nodiscard]] std::uint64_t address() const { return address_; }
  [[nodiscard]] std::uint64_t length() const { return length_; }
  [[nodiscard]] unsigned access() const { return access_; }
  [[nodiscard]] bool allows(unsigned right) const { return (access_ & right) == right; }
  [[nodiscard]] bool covers(std::uint64_t address, std::uint64_t length) const {
    return range_within(address, length, address_, length_);
  }

  // A peer's map has the number of the connection on which it was shared, and the peer's key.
  // A local map has a serial number as its key.
  [[nodiscard]] bool is_local() const { return connection_ == 0; }
  [[nodiscard]] std::uint64_t connection() const { return connection_; }
  [[nodiscard]] std::uint64_t key() const { return key_; }

  void add_user() { users_.fetch_add(1, std::memory_order_relaxed); }
  void drop_user();
  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release();

  [[nodiscard]] bool revoked() const { return (pins_ & kRevoked) != 0; }
  bool pin();
  void unpin() { pins_.fetch_sub(1, std::memory_order_release); }

  // As zap_map_count_traffic(). note_served() needs a pin.
  void count_traffic_in(zap_traffic* total) { traffic_ = total; }
  void note_served(const zap_traffic& more) const;

  // As zap_tp_hook(), zap_tp_find_hook() and zap_tp_unhook().
  bool hook(zap_hook* hook);
  zap_hook* find_hook(const void* owner);
  void unhook(zap_hook* hook);

  // In a child process, forgets the pins and hooks of the parent. It must precede any new ones.
  void reset_after_fork() {
    if (fork_guard_.inherited()) {
      forget_parent();
    }
  }

 private:
  static constexpr std::uint32_t kRevoked = 1U << 31;

  ~Map() = default;
  [[gnu::noinline]] void forget_parent();
  [[gnu::noinline]] void revoke();

  const std::uint64_t address_;
  const std::uint64_t length_;
  const std::uint64_t key_;
  const std::uint64_t connection_ = 0;
  const unsigned access_;
  ForkGuard fork_guard_;
  std::atomic<std::uint32_t> users_ = 1;
  std::atomic<std::uint32_t> references_ = 1;  // the users share one
  std::atomic<std::uint32_t> pins_ = 0;        // with kRevoked
  std::atomic<zap_traffic*> traffic_ = nullptr;

  std::mutex mutex_;  // guards the hooks, and is held while one runs
  zap_hook* anonymous_hooks_ = nullptr;
  zap_hook* owned_hooks_ = nullptr;
};

struct DropMap {
  void operator()(Map* map) const { map->drop_user(); }
};

// Owns one user reference to a map.
using MapReference = std::unique_ptr<Map, DropMap>;

inline MapReference share_reference(Map& map) {
  map.add_user();
  return MapReference(&map);
}

inline Map& map_of(zap_map_t map) { return *static_cast<Map*>(map); }

}  // namespace libzap
