#pragma once

#include "support/immovable.hpp"

namespace libzap::daemon {

// One of the descriptors, and one of the mappings, that the kernel allows a process. Regions may
// not take the last of either, or no client could connect to remove one, and no checkpoint be
// written.
class KernelShare : Immovable {
 public:
  KernelShare();  // throws Failure
  ~KernelShare();
};

}  // namespace libzap::daemon
