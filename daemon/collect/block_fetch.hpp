// Reading the blocks of a value from a peer's memory, straight into this daemon's.
#pragma once

#include "daemon/peers/registrar.hpp"
#include "daemon/store/backing/versioned_backing.hpp"

namespace libzap::daemon {

inline char* place_in(zap_map_t map, std::size_t offset) {
  return pointer_to<char>(address_of(zap_map_addr(map)) + offset);
}

// Adjacent blocks that one operation reads.
struct BlockRun {
  static constexpr std::size_t kLongest = kMiB;

  std::uint64_t offset;
  std::size_t length;
};

// Notes in `commit` the blocks that the current version lacks, and returns those that must be read.
// The draft may have some from an earlier try. `wanted` is empty for a value that needs no list.
std::vector<BlockRun> plan_fetch(std::span<const region::Hash> wanted,
                                 const VersionedBacking& versions, const Slot& draft,
                                 VersionedBacking::Commit& commit);

struct BlockFetch {
  // It stops early once it is not wanted. No read is under way when it returns or throws.
  [[nodiscard]] Task<> run(Registrar& registrar, const std::vector<BlockRun>& runs) const;

  const Peer& peer;
  zap_map_t from;
  std::size_t value_at;  // in that map
  const Segment& into;
  std::function<bool()> is_wanted;
  std::function<void(std::size_t length)> on_read;
};

}  // namespace libzap::daemon
