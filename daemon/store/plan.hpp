// Whether a configuration fits the checkpoints and its own limits.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {

// Refuses a declaration under which some of the checkpoint `file` would be lost.
void check_fit(const Declaration& declared, const region::Spec& stored, const std::string& file);

// The regions that a restart in place brings along.
struct Inheritance {
  struct Region {
    std::uint64_t id;
    std::uint64_t size;
    std::uint64_t flags;
  };

  void add(const Checkpoint& header) {
    regions.emplace_hint(regions.end(), header.spec.name,
                         Region{header.id, header.spec.size, header.spec.flags});
  }

  bool keeps_folder = false;  // the state folder has their checkpoints
  std::map<std::string, Region> regions{};
};

// The regions to start with: every checkpoint, at its declared size, and what else is declared.
// Only the former have a saved_ms. At a restart in place, it leaves out the regions that are
// inherited, and checks that they fit. Throws Failure.
std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder,
                                   const Inheritance& inherited = {});

// Logs it if the region's checkpoint file has bytes after its last whole record.
void warn_if_unfinished(const StateFolder& folder, const Saved& saved);

}  // namespace libzap::daemon
