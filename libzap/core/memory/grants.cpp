#include "libzap/core/memory/grants.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "support/atomic.hpp"

namespace libzap {
namespace {

// Keys need not be secret, as each table has only its own peer's. Salts that lie far apart make a
// key that strays onto another connection fail there, rather than name a different map.
std::uint32_t next_salt() {
  constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;
  static std::atomic<std::uint32_t> salt;
  return salt += kGoldenRatio;
}

}  // namespace

std::uint32_t Grants::grant(Map& map) {
  if (salt_ == 0) {
    salt_ = next_salt();
  }
  if (maps_.size() >= sweep_at_) {
    drop_revoked();
  }
  for (std::uint64_t serial = map.key();; ++serial) {
    if (const std::uint32_t key = static_cast<std::uint32_t>(serial) + salt_; key != 0) {
      first_serial_ = std::min(first_serial_, serial);
      last_serial_ = std::max(last_serial_, serial);
      const auto [entry, added] = maps_.emplace(key, &map);
      if (added) {
        map.retain();
      }
      if (entry->second == &map) {
        return key;
      }
    }
  }
}

void Grants::grant_as(Map& map, std::uint32_t key) {
  if (maps_.size() >= sweep_at_) {
    drop_revoked();
  }
  first_serial_ = 0;  // the plugin's keys follow no rule
  last_serial_ = UINT64_MAX;
  Map* before = std::exchange(maps_[key], &map);
  map.retain();
  if (before != nullptr) {
    before->release();
  }
}

bool Grants::never_gave(std::uint32_t key) const {
  const std::uint32_t from_first = key - salt_ - static_cast<std::uint32_t>(first_serial_);
  return key != 0 && (first_serial_ > last_serial_ || from_first > last_serial_ - first_serial_);
}

// It reveals the word and changes it, so it takes both rights.
zap_err_t Grants::serve_atomic(std::uint32_t key, std::uint64_t address, zap_atomic& atomic) {
  if (address % sizeof(std::uint64_t) != 0) {
    return ZAP_ERR_REMOTE_OPERATION;
  }
  zap_map_t map = nullptr;
  const zap_err_t status = lookup(key, address, sizeof(std::uint64_t), kAllAccess, map);
  if (status == ZAP_ERR_OK) {
    carry_out(atomic, *pointer_to<std::uint64_t>(address));
    map_of(map).note_served({0, sizeof(std::uint64_t)});
    map_of(map).unpin();
  }
  return status;
}

zap_err_t Grants::lookup(std::uint32_t key, std::uint64_t address, std::uint64_t length,
                         unsigned access, zap_map_t& map) {
  const auto entry = maps_.find(key);
  if (entry == maps_.end() || entry->second->revoked()) {
    return ZAP_ERR_REMOTE_MAP;
  }
  Map& found = *entry->second;
  if (!found.covers(address, length)) {
    return ZAP_ERR_REMOTE_LEN;
  }
  if (!found.allows(access)) {
    return ZAP_ERR_REMOTE_PERMISSION;
  }
  if (!found.pin()) {
    return ZAP_ERR_REMOTE_MAP;
  }
  map = &found;
  return ZAP_ERR_OK;
}

// zap_unmap() does not visit connections, so their tables are swept each time they have doubled.
void Grants::drop_revoked() {
  std::erase_if(maps_, [](const auto& entry) {
    const bool revoked = entry.second->revoked();
    if (revoked) {
      entry.second->release();
    }
    return revoked;
  });
  sweep_at_ = 2 * maps_.size() + 16;
}

void Grants::clear() {
  for (const auto& [key, map] : maps_) {
    map->release();
  }
  maps_ = {};
}

}  // namespace libzap
