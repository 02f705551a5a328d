#pragma once

#include "checkpoint/checkpoint.hpp"
#include "daemon/config/config.hpp"

namespace libzap::daemon {

// Warns of what is allowed, but is probably a slip: rights that no client can use, and stored
// regions that the configuration has left behind.
void warn_of_likely_mistakes(const Config& config, const std::vector<Checkpoint>& stored);

}  // namespace libzap::daemon
