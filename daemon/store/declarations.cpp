#include "daemon/store/declarations.hpp"

#include <algorithm>

#include "daemon/store/backing/kinds.hpp"
#include "daemon/store/plan.hpp"

namespace libzap::daemon {
namespace {

bool becomes_persistent(const Region& region, const Declaration& declared) {
  return !region.persists() && (declared.flags & ZAP_REGION_PERSIST) != 0;
}

}  // namespace

void Declarations::check_may_persist(const Region& region, const Declaration& declared) const {
  if (!is_same_kind(region.flags(), declared.flags) || declared.size < region.size()) {
    declared.origin.refuse(
        "'{}' exists, and keeps its content only with 'versioned: {}' and a size of at least {}",
        declared.name, (region.flags() & ZAP_REGION_VERSIONED) != 0, region.size());
  }
  checkpointer_.check_no_checkpoint(declared.name);
}

Task<> Declarations::create_new(const Config& config) {
  std::vector<region::Spec> specs;
  for (const Declaration& declared : config.regions) {
    if (const RegionPtr region = catalog_.find(declared.name); !region) {
      specs.push_back({declared.name, declared.size, declared.flags, {}});
    } else if (region->persists()) {
      check_fit(declared, region->header().spec, checkpointer_.folder()->file_of(declared.name));
    } else if (becomes_persistent(*region, declared)) {
      check_may_persist(*region, declared);
    }
  }
  co_await catalog_.create_all(specs, config.limits);
}

void Declarations::apply(const Config& config) {
  catalog_.set_limits(config);
  checkpointer_.set_interval(config.checkpoint_interval);
  const FeedRights feed_rights(config);
  for (const RegionPtr& region : catalog_.list()) {
    region->undeclare();
    if (const FeedOwner* owner = region->feed_owner()) {
      region->set_rights(feed_rights.of(region->name(), *owner));
    }
  }
  for (const Declaration& declared : config.regions) {
    if (const RegionPtr region = catalog_.find(declared.name)) {
      region->declare(declared.rights);
    }
  }
}

void Declarations::make_persistent(const Config& config, TaskGroup& steps) {
  if (checkpointer_.folder() == nullptr && !config.state_dir.text.empty()) {
    steps.add_failure(outcome_of([&] {
      checkpointer_.open_folder(config.state_dir.text);
      if (!checkpointer_.folder()->survey().empty()) {
        config.state_dir.origin.refuse("it takes a restart to load the checkpoints in state_dir");
      }
    }));
  }
  for (const Declaration& declared : config.regions) {
    const RegionPtr region = catalog_.find(declared.name);
    if (checkpointer_.folder() != nullptr && region && becomes_persistent(*region, declared)) {
      steps.add_failure(outcome_of([&] {
        check_may_persist(*region, declared);
        region->make_persistent(*checkpointer_.folder());
        checkpointer_.add(region);
        steps.spawn(checkpointer_.sync(region));
      }));
    }
  }
}

std::size_t Declarations::count_awaiting_persistence(const Config& config) const {
  return static_cast<std::size_t>(std::ranges::count_if(config.regions, [&](const auto& declared) {
    const RegionPtr region = catalog_.find(declared.name);
    return region && becomes_persistent(*region, declared) && region->backing().has_content();
  }));
}

std::vector<std::string> Declarations::unapplied(const Config& config) const {
  std::vector<std::string> causes;
  for (const Declaration& declared : config.regions) {
    const RegionPtr region = catalog_.find(declared.name);
    if (region &&
        (region->size() != declared.size || !is_same_kind(region->flags(), declared.flags))) {
      causes.push_back(fmt::format("'{}' keeps its size and kind until a restart", declared.name));
    }
  }
  return causes;
}

}  // namespace libzap::daemon
