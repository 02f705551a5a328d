// Making, moving and removing regions.
#include "daemon/store/store.hpp"

namespace libzap::daemon {
namespace {

void note_placement(Region& region) {
  region.placement_id = (region.versions ? region.versions->head() : *region.placement).id();
}

}  // namespace

Store::Store(cli::MainLoop& loop, const Config& config)
    : limits_(config.limits),
      loop_(loop),
      interval_(config.checkpoint_interval),
      timer_(loop,
             [this] {
               due_ = list();
               save_next_due();
             }),
      memory_work_(loop),
      disk_work_(loop) {
  if (!config.state_dir.text.empty()) {
    claim_folder(config);
  }
  for (const Checkpoint& head : plan_start(config, folder_.get())) {
    restore(head);
  }
  adopt(config);
}

void Store::claim_folder(const Config& config) {
  auto folder = std::make_unique<StateFolder>(config.state_dir.text);
  folder->claim();
  folder_ = std::move(folder);
  timer_.start(interval_);
}

// It blocks.
void Store::place(Region& region) const {
  try {
    if (!region.versions) {
      region.placement = std::make_unique<Segment>(region.size(), Segment::For::kGrowth);
      return;
    }
    region.versions->allocate();
    if (region.persists()) {
      region.versions->persist_in(*folder_);
    }
  } catch (const Failure& failure) {
    throw Failure(failure.status(), "the region '{}': {}", region.name(), failure.what());
  }
}

void Store::check_no_checkpoint(const std::string& name) const {
  if (folder_ && folder_->holds(name)) {
    throw Failure(ZAP_ERR_EXISTS, "there is a checkpoint '{}', which only a restart can load",
                  folder_->file_of(name));
  }
}

Store::RegionPtr Store::make(const Checkpoint& head) {
  auto region = std::make_shared<Region>();
  region->head = head;
  if ((head.spec.flags & ZAP_REGION_VERSIONED) != 0) {
    region->versions = std::make_shared<Versions>(
        Versions::Means{loop_, memory_work_, usage_, limits_}, head.spec.name, head.spec.size);
  }
  return region;
}

void Store::restore(const Checkpoint& head) {
  Region& region = *(regions_[head.spec.name] = make(head));
  usage_.add(head.spec, limits_);
  place(region);
  const auto load = [&](MutableBytes into) {
    region.saved_sum = folder_->load(region.name(), into);
  };
  if (head.saved_ms != 0) {
    region.versions ? region.versions->restore(head, load) : load(region.placement->bytes());
  }
  if (region.versions && !head.source.empty()) {
    region.source = head.source;
    region.stale_cause = "its source has not returned since the daemon started";
    region.versions->set_stale(true);
  }
  note_placement(region);
  region.listed = true;
}

Store::RegionPtr Store::find(const std::string& name) const {
  const auto found = regions_.find(name);
  return found != regions_.end() && found->second->listed ? found->second : nullptr;
}

std::vector<Store::RegionPtr> Store::list() const {
  std::vector<RegionPtr> listed;
  for (const auto& [name, region] : regions_) {
    if (region->listed) {
      listed.push_back(region);
    }
  }
  return listed;
}

region::Record Store::describe(const Region& region, unsigned access) const {
  const Checkpoint& head = region.head;
  const auto version = region.versions ? region.versions->version() : region::Version();
  const std::uint64_t size = std::max(region.size(), version.length);  // it may have just shrunk
  region::Record record{region.name(), size,    head.spec.flags,     access,
                        head.saved_ms, head.id, region.placement_id, epoch_,
                        head.intact,   version, region.source,       region.stale_cause,
                        head.lineage};
  if (region.versions) {
    record.lineage = region.versions->generations().lineage();
    record.series = head.id + region.versions->generations().renumberings();
    record.route = region.route;
    record.route.insert(record.route.begin(), {epoch_, region.name()});
  }
  return record;
}

void Store::enqueue(const RegionPtr& region, Region::Job job) {
  region->jobs.push_back(std::move(job));
  if (region->jobs.size() == 1) {
    run_next(region);
  }
}

void Store::run_next(const RegionPtr& region) {
  std::exchange(region->jobs.front(), nullptr)([region] {
    region->jobs.pop_front();
    if (!region->jobs.empty()) {
      run_next(region);
    }
  });
}

void Store::note(const Region& region, Fault fault, const Outcome& outcome) {
  if (outcome) {
    log::error("{}", faults_[{region.name(), fault}] = outcome->what());
  } else {
    faults_.erase({region.name(), fault});
  }
}

void Store::forget(const Region& region) {
  usage_.remove(region.versions ? region.versions->charge() : region.size());
  note(region, Fault::kCheckpoint, {});
  note(region, Fault::kMove, {});
  regions_.erase(region.name());
}

// On success they have memory, and are for the caller to list.
void Store::add(const std::vector<region::Spec>& specs, const Config::Limits& limits,
                const Done& done) {
  Usage usage = usage_;
  std::vector<RegionPtr> added;
  for (const region::Spec& spec : specs) {
    const Region& region = *added.emplace_back(make({spec, region::random_id()}));
    if (regions_.contains(spec.name)) {
      throw Failure(ZAP_ERR_EXISTS, "the region '{}' {}", spec.name,
                    find(spec.name) ? "already exists" : "is being made or removed");
    }
    if (region.persists() && !folder_) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' cannot persist, as the daemon has no state_dir",
                    spec.name);
    }
    check_no_checkpoint(spec.name);
    usage.add(spec, limits);
  }
  usage_ = usage;
  for (const RegionPtr& region : added) {
    regions_[region->name()] = region;
  }
  const auto allocate = [this, added] {
    for (const RegionPtr& region : added) {
      place(*region);
    }
  };
  memory_work_.run(allocate, [this, added, done](const Outcome& outcome) {
    for (const RegionPtr& region : added) {
      outcome ? forget(*region) : note_placement(*region);
    }
    done(outcome);
  });
}

void Store::create(const region::Spec& spec, const Done& done) {
  add({spec}, limits_, [this, name = spec.name, done](const Outcome& placed) {
    if (placed) {
      done(placed);
      return;
    }
    const RegionPtr region = regions_.at(name);
    const auto finish = [this, region, done](const Outcome& saved) {
      saved ? forget(*region) : void(region->listed = true);
      done(saved);
    };
    region->persists() ? sync(region, finish) : finish({});
  });
}

void Store::remove(const RegionPtr& region, const Done& done) {
  if (region->declared) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be removed, as {}", region->name(),
                  region->name() == kDefaultRegion
                      ? "every daemon has it"
                      : "the configuration declares it; take it out there, and send SIGHUP");
  }
  if (region->feed != nullptr) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be removed while it is collected from {}",
                  region->name(), region->source);
  }
  region->listed = false;
  enqueue(region, [this, region, done](const auto& ended) {
    const auto destroy = [this, region] {
      if (region->persists()) {
        folder_->erase(region->name());
      }
      region->placement.reset();
    };
    const auto finish = [this, region, done, ended](const Outcome& outcome) {
      outcome ? void(region->listed = true) : forget(*region);
      ended();
      done(outcome);
    };
    memory_work_.run(destroy, [region, finish](const Outcome& outcome) {
      outcome || !region->versions ? finish(outcome) : region->versions->close(finish);
    });
  });
}

void Store::move(const RegionPtr& region, const Done& done) {
  region->moving = true;
  const auto transplant = [region] {
    auto fresh = std::make_unique<Segment>(region->size(), Segment::For::kMove);
    region->placement->withdraw();
    copy_to(fresh->bytes().data(), region->placement->bytes());
    region->placement = std::move(fresh);
  };
  enqueue(region, [this, region, transplant, done](const auto& ended) {
    const auto finish = [this, region, done, ended](Outcome failure) {
      if (failure) {
        failure =
            Failure(failure->status(),
                    "a client that lost its rights may still have '{}' mapped, until a SIGHUP "
                    "finds memory to move it to: {}",
                    region->name(), failure->what());
      } else {
        ++counts_.moves;
        region->mappings.clear();
        note_placement(*region);
      }
      note(*region, Fault::kMove, failure);
      region->moving = false;
      ended();
      done(failure);
      for (const auto& waiter : std::exchange(region->after_move, {})) {
        waiter();
      }
    };
    region->versions ? region->versions->move(finish) : memory_work_.run(transplant, finish);
  });
}

}  // namespace libzap::daemon
