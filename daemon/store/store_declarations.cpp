// Bringing the regions into line with a configuration.
#include <algorithm>

#include "daemon/store/store.hpp"

namespace libzap::daemon {
namespace {

bool becomes_persistent(const Region& region, const Declaration& declared) {
  return !region.persists() && (declared.flags & ZAP_REGION_PERSIST) != 0;
}

bool has_content(const Region& region) {
  return region.versions ? region.versions->version().generation != 0
                         : std::ranges::any_of(region.placement->bytes(), std::identity());
}

void check_content_fits(const Region& region, const Declaration& declared) {
  if (declared.flags != (region.head.spec.flags | ZAP_REGION_PERSIST) ||
      declared.size < region.size()) {
    declared.origin.refuse(
        "'{}' exists, and keeps its content only with 'versioned: {}' and a size of at least {}",
        declared.name, region.versions != nullptr, region.size());
  }
}

}  // namespace

void Store::prepare(const Config& config, const Done& done) {
  std::vector<region::Spec> specs;
  for (const Declaration& declared : config.regions) {
    if (const RegionPtr region = find(declared.name); !region) {
      specs.push_back({declared.name, declared.size, declared.flags, {}});
    } else if (region->persists()) {
      check_fit(declared, region->head.spec, folder_->file_of(declared.name));
    } else if (becomes_persistent(*region, declared)) {
      check_content_fits(*region, declared);
      check_no_checkpoint(declared.name);
    }
  }
  add(specs, config.limits, [this, specs, done](const Outcome& outcome) {
    for (const region::Spec& spec : outcome ? std::vector<region::Spec>() : specs) {
      regions_.at(spec.name)->listed = true;
    }
    done(outcome);
  });
}

void Store::adopt(const Config& config) {
  limits_ = config.limits;
  rules_ = config.rules;
  entry_rights_.clear();
  for (const Collection& entry : config.collect) {
    entry_rights_[{entry.title(), entry.as}].readers = entry.readers;
  }
  if (std::exchange(interval_, config.checkpoint_interval) != interval_ && folder_ && !in_round_) {
    timer_.start(interval_);
  }
  for (const auto& [name, region] : regions_) {
    region->declared.reset();
    if (const auto& maker = region->maker) {
      region->head.spec.rights = rights_for(name, *maker);
    }
  }
  for (const Declaration& declared : config.regions) {
    if (const RegionPtr region = find(declared.name)) {
      region->declared = declared.rights;
      region->maker.reset();
      // Those that it was created with must not come back if the declaration goes.
      const bool had_rights = !std::exchange(region->head.spec.rights, {}).empty();
      if (std::exchange(region->head.was_declared, 1) == 0 || had_rights) {
        region->saved_sum.reset();
      }
    }
  }
}

void Store::make_persistent(const Config& config, const Done& done) {
  const Join steps(done);
  if (!folder_ && !config.state_dir.text.empty()) {
    steps.step()(outcome_of([&] {
      claim_folder(config);
      if (!folder_->survey().empty()) {
        config.state_dir.origin.refuse("it takes a restart to load the checkpoints in state_dir");
      }
    }));
  }
  for (const Declaration& declared : config.regions) {
    const RegionPtr region = find(declared.name);
    if (!folder_ || !region || !becomes_persistent(*region, declared)) {
      continue;
    }
    const Outcome refusal = outcome_of([&] {
      check_content_fits(*region, declared);
      check_no_checkpoint(declared.name);
      if (region->versions) {
        region->versions->persist_in(*folder_);
      }
      region->head.spec.flags |= ZAP_REGION_PERSIST;
      region->head.was_declared = 1;
    });
    if (refusal) {
      steps.step()(refusal);
    } else {
      sync(region, steps.step());
    }
  }
  steps.close();
}

std::size_t Store::unkept(const Config& config) const {
  return static_cast<std::size_t>(std::ranges::count_if(config.regions, [&](const auto& declared) {
    const RegionPtr region = find(declared.name);
    return region && becomes_persistent(*region, declared) && has_content(*region);
  }));
}

std::vector<std::string> Store::unapplied(const Config& config) const {
  std::vector<std::string> causes;
  for (const Declaration& declared : config.regions) {
    const RegionPtr region = find(declared.name);
    if (region && (region->size() != declared.size ||
                   ((region->head.spec.flags ^ declared.flags) & ZAP_REGION_VERSIONED) != 0)) {
      causes.push_back(fmt::format("'{}' keeps its size and kind until a restart", declared.name));
    }
  }
  return causes;
}

}  // namespace libzap::daemon
