#pragma once

#include <cstdint>
#include <unordered_map>

#include "libzap/core/memory/map.hpp"

namespace libzap {

// The maps that have been shared on one connection, by key. A key means nothing anywhere else.
class Grants : Immovable {
 public:
  ~Grants() { clear(); }

  // Never 0, and the same each time for one map.
  std::uint32_t grant(Map& map);

  void grant_as(Map& map, std::uint32_t key);

  // Checks a peer's request, in the order that LDMS does. On success `map` is set and pinned.
  zap_err_t lookup(std::uint32_t key, std::uint64_t address, std::uint64_t length, unsigned access,
                   zap_map_t& map);

  zap_err_t serve_atomic(std::uint32_t key, std::uint64_t address, zap_atomic& atomic);

  // Whether this connection has certainly never issued `key`. A foreign key may go unnoticed.
  [[nodiscard]] bool never_gave(std::uint32_t key) const;

  void clear();

 private:
  void drop_revoked();

  std::unordered_map<std::uint32_t, Map*> maps_;  // each is retained
  std::size_t sweep_at_ = 0;
  std::uint32_t salt_ = 0;
  std::uint64_t first_serial_ = UINT64_MAX;  // each key is the salt plus one from this range
  std::uint64_t last_serial_ = 0;
};

}  // namespace libzap
