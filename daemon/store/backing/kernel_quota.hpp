#pragma once

#include "support/immovable.hpp"

namespace libzap::daemon {

// One of the descriptors, and one of the mappings, that the kernel allows a process. Regions may
// not take the last of either, or no client could connect to remove one, and no checkpoint be
// written.
class KernelQuota : Immovable {
 public:
  // A move may use what is kept back: it takes rights away, and soon frees as much as it took.
  enum class For : bool { kGrowth, kMove };

  explicit KernelQuota(For purpose);  // throws Failure
  ~KernelQuota();

  // How many of them regions may have in all.
  static long most();
};

}  // namespace libzap::daemon
