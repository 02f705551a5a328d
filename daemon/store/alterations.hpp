// Changes that keep a region's content. Each returns once the change is on the disk, if the region
// is persistent, so a kill leaves the region as it was before or as it is after.
#pragma once

#include "daemon/store/catalog.hpp"

namespace libzap::daemon {

// `moved` is called as soon as the region may be in new memory.
Task<> resize_region(Checkpointer& checkpointer, RegionPtr region, std::uint64_t size,
                     std::function<void()> moved);

// The copy has the size, the kind and the version of the original, and none of its rights.
Task<> copy_region(Catalog& catalog, RegionPtr original, std::string name, std::string owner);

}  // namespace libzap::daemon
