#include "daemon/store/catalog.hpp"

#include "daemon/store/backing/kinds.hpp"
#include "daemon/store/plan.hpp"

namespace libzap::daemon {

Catalog::Catalog(Scheduler& scheduler, Checkpointer& checkpointer, Faults& faults,
                 const Config& config)
    : checkpointer_(checkpointer),
      faults_(faults),
      usage_(config.limits),
      context_{scheduler, workers_, usage_, checkpointer.epoch()} {
  for (const Checkpoint& header : plan_start(config, checkpointer.folder())) {
    restore(header);
  }
}

void Catalog::restore(const Checkpoint& header) {
  usage_.add(header.spec.name, initial_charge(header.spec));
  const auto region = std::make_shared<Region>(header, make_backing(context_, header.spec));
  allocate(*region);
  std::optional<Saved> saved;
  if (header.saved_ms != 0) {
    region->backing().restore(header, [&](MutableBytes into) {
      return saved.emplace(checkpointer_.folder()->load(region->name(), into)).hashes;
    });
  }
  if (saved) {
    warn_if_unfinished(*checkpointer_.folder(), *saved);
  }
  activate(region, std::move(saved));
}

// This blocks.
void Catalog::allocate(Region& region) const {
  try {
    region.backing().allocate();
    if (region.persists()) {
      region.backing().persist_in(*checkpointer_.folder());
    }
  } catch (const Error& error) {
    throw Failure(error.status(), "the region '{}': {}", region.name(), error.what());
  }
}

void Catalog::activate(const RegionPtr& region, std::optional<Saved> saved) {
  entries_[region->name()].region = region;
  set_listed(*region);
  if (region->persists()) {
    checkpointer_.add(region, std::move(saved));
  }
}

void Catalog::set_listed(const Region& region) {
  entries_.at(region.name()).listed = true;
  name_settled_.notify_all();
}

void Catalog::forget(const Region& region) {
  name_settled_.notify_all();
  usage_.remove(region.backing().charge());
  checkpointer_.remove(region);
  faults_.note(region.name(), Faults::Job::kCheckpoint, {});
  clear_move_fault(region);
  entries_.erase(region.name());
}

RegionPtr Catalog::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.listed ? found->second.region : nullptr;
}

std::vector<RegionPtr> Catalog::list() const {
  std::vector<RegionPtr> listed;
  for (const auto& [name, entry] : entries_) {
    if (entry.listed) {
      listed.push_back(entry.region);
    }
  }
  return listed;
}

// Takes the names and counts the memory of new regions, which are not yet listed.
std::vector<RegionPtr> Catalog::add_pending(const std::vector<region::Spec>& specs,
                                            const Config::Limits& limits) {
  Usage usage = usage_;
  usage.set_limits(limits);
  std::vector<RegionPtr> regions;
  for (const region::Spec& spec : specs) {
    if (entries_.contains(spec.name)) {
      throw Failure(ZAP_ERR_EXISTS, "the region '{}' {}", spec.name,
                    find(spec.name) ? "already exists" : "is being made or removed");
    }
    if ((spec.flags & ZAP_REGION_PERSIST) != 0 && checkpointer_.folder() == nullptr) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' cannot persist, as the daemon has no state_dir",
                    spec.name);
    }
    checkpointer_.check_no_checkpoint(spec.name);
    usage.add(spec.name, initial_charge(spec));
    regions.push_back(std::make_shared<Region>(Checkpoint{spec, region::random_id()},
                                               make_backing(context_, spec)));
  }
  usage.set_limits(usage_.limits());
  usage_ = usage;
  for (const RegionPtr& region : regions) {
    entries_[region->name()].region = region;
  }
  return regions;
}

// If any region gets no memory, all are forgotten.
Task<> Catalog::allocate_all(const std::vector<RegionPtr>& regions) {
  const auto allocate_each = [&] {
    for (const RegionPtr& region : regions) {
      allocate(*region);
    }
  };
  try {
    co_await workers_.run(allocate_each);
  } catch (const std::exception&) {
    for (const RegionPtr& region : regions) {
      forget(*region);
    }
    throw;
  }
}

Task<> Catalog::create_all(const std::vector<region::Spec>& specs, const Config::Limits& limits) {
  const std::vector<RegionPtr> regions = add_pending(specs, limits);
  co_await allocate_all(regions);
  for (const RegionPtr& region : regions) {
    activate(region);
  }
}

Task<RegionPtr> Catalog::create(const region::Spec& spec) {
  while (entries_.contains(spec.name) && !find(spec.name)) {
    co_await name_settled_.wait();
  }
  const std::vector<RegionPtr> made = add_pending(std::vector(1, spec), usage_.limits());
  co_await allocate_all(made);
  RegionPtr region = made.front();
  try {
    if (region->persists()) {
      checkpointer_.add(region);
      co_await checkpointer_.sync(region);
    }
  } catch (const std::exception&) {
    forget(*region);
    throw;
  }
  set_listed(*region);
  co_return region;
}

Task<> Catalog::remove(RegionPtr region) {
  if (region->is_declared()) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be removed, as {}", region->name(),
                  region->name() == kDefaultRegion
                      ? "every daemon has it"
                      : "the configuration declares it; take it out there, and send SIGHUP");
  }
  region->backing().check_removable();
  entries_.at(region->name()).listed = false;
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  try {
    if (region->persists()) {
      const auto erase_files = [&] { checkpointer_.folder()->erase(region->name()); };
      co_await workers_.run(erase_files);
    }
  } catch (const std::exception&) {
    set_listed(*region);
    throw;
  }
  const Outcome failure = co_await outcome_of(region->backing().close());
  forget(*region);
  on_removed_(region->name());
  throw_if(failure);
}

Task<> Catalog::move(RegionPtr region) {
  Outcome failure = co_await outcome_of(region->move());
  if (failure) {
    failure = Failure(failure->status(),
                      "a client that lost its rights may still have '{}' mapped, until a SIGHUP "
                      "finds memory to move it to: {}",
                      region->name(), failure->what());
  } else {
    ++moves_;
  }
  faults_.note(region->name(), Faults::Job::kMove, failure);
  throw_if(failure);
}

}  // namespace libzap::daemon
