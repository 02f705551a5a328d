// Whether a configuration fits the checkpoints and its own limits.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/store/state_folder.hpp"

namespace libzap::daemon {

// What the regions take of the limits.
struct Usage {
  static std::uint64_t charge_for(std::uint64_t size, bool versioned);

  // Each throws Failure, and leaves it as it was, if there is no room.
  void add(const region::Spec& spec, const Config::Limits& limits);
  void change(const std::string& name, std::uint64_t from, std::uint64_t to,
              const Config::Limits& limits);

  void remove(std::uint64_t charge);

  std::uint64_t memory = 0;
  std::uint64_t regions = 0;
};

// Refuses a declaration under which some of the checkpoint `file` would be lost.
void check_fit(const Declaration& declared, const region::Spec& stored, const std::string& file);

// The regions to start with: every checkpoint, at its declared size, and what else is declared.
// Only the former have a saved_ms. Throws Failure.
std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder);

}  // namespace libzap::daemon
