#pragma once

#include <zap/group.h>

#include <vector>

#include "libzap/core/loop/io_thread.hpp"

namespace libzap {

// One for each thread of an active group. Throws Failure for CPUs or a node that cannot be meant.
std::vector<Affinity> place_threads(const zap_group_options& options);

}  // namespace libzap
