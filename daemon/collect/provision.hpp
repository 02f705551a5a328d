#pragma once

#include "daemon/collect/feed.hpp"

namespace libzap::daemon {

// Finds or makes the versioned region that a feed is to fill, and sees that it has room for `size`
// bytes. A size of 0 accepts any. `entry` is null for a producer. The region has no feed on return,
// unless that is `own`. A new region gets `maker` as its owner.
Task<RegionPtr> provision(CollectContext& context, const std::string& name, std::uint64_t size,
                          const Collection* entry, const Feed* own, std::string maker);

}  // namespace libzap::daemon
