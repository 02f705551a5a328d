// Whether a configuration fits the checkpoints and its own limits.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {

// Refuses a declaration under which some of the checkpoint `file` would be lost.
void check_fit(const Declaration& declared, const region::Spec& stored, const std::string& file);

// The regions to start with: every checkpoint, at its declared size, and what else is declared.
// Only the former have a saved_ms. Throws Failure.
std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder);

// Logs it if the region's checkpoint file has bytes after its last whole record.
void warn_if_unfinished(const StateFolder& folder, const Saved& saved);

}  // namespace libzap::daemon
