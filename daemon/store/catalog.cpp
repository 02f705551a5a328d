#include "daemon/store/catalog.hpp"

#include "daemon/store/backing/kinds.hpp"
#include "daemon/store/plan.hpp"

namespace libzap::daemon {

Catalog::Catalog(Scheduler& scheduler, Checkpointer& checkpointer, Faults& faults,
                 const Config& config, const Handover* inherited)
    : checkpointer_(checkpointer),
      faults_(faults),
      usage_(config.limits, [this](const Space* space) { return name_holders(space); }),
      context_{scheduler, workers_, usage_, packer_, checkpointer.epoch()} {
  Inheritance inheritance{checkpointer.has_inherited_folder()};
  const auto start = [&] {
    for (const Checkpoint& header : plan_start(config, checkpointer.folder(), inheritance)) {
      restore(header);
    }
  };
  if (inherited == nullptr) {
    start();
    return;
  }
  inherited->for_each_region([&](const RegionRecord& record) {
    take_over(record);
    inheritance.add(record.header);
  });
  start_failure_ = outcome_of(start);
}

void Catalog::hand_over(HandoverWriter& handover) const {
  visit_after("", [&](const RegionPtr& region) {
    RegionRecord record = region->hand_over(handover);
    if (region->persists() && !handover.is_rehearsal()) {
      record.saved = checkpointer_.hand_over(*region);
    }
    handover.add(record);
    return true;
  });
}

void Catalog::take_over(const RegionRecord& record) {
  const auto region =
      std::make_shared<Region>(record.header, make_backing(context_, record.header.spec));
  const bool keeps_files = region->persists() && checkpointer_.has_inherited_folder();
  region->take_over(record);
  region->backing().take_over(record.backing, keeps_files ? checkpointer_.folder() : nullptr);
  usage_.count(region->name(), region->backing().charge());
  entries_.emplace_hint(entries_.end(), region->name(), Entry{region, true});
  if (region->persists()) {
    checkpointer_.take_over(region, record.saved);
  }
  if (region->persists() && !keeps_files) {
    region->backing().persist_in(*checkpointer_.folder());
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
  if (on_listed_) {
    on_listed_(region);
  }
}

void Catalog::forget(const Region& region) {
  name_settled_.notify_all();
  usage_.remove(region.name(), region.backing().charge());
  checkpointer_.remove(region);
  faults_.note(region.name(), Faults::Job::kCheckpoint, {});
  clear_move_fault(region);
  if (registry_ != nullptr) {
    registry_->forget(region);
  }
  entries_.erase(region.name());
}

RegionPtr Catalog::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.listed ? found->second.region : nullptr;
}

RegionPtr Catalog::find(std::uint64_t id) const {
  const auto found = std::ranges::find_if(entries_, [&](const auto& each) {
    return each.second.region && each.second.region->id() == id;
  });
  return found == entries_.end() ? nullptr : found->second.region;
}

std::unordered_set<std::uint64_t> Catalog::ids() const {
  std::unordered_set<std::uint64_t> all;
  for (const auto& [name, entry] : entries_) {
    all.insert(entry.region ? entry.region->id() : 0);
  }
  return all;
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

void Catalog::visit_after(const std::string& name,
                          const std::function<bool(const RegionPtr&)>& visit) const {
  for (auto next = entries_.upper_bound(name); next != entries_.end(); ++next) {
    if (next->second.listed && !visit(next->second.region)) {
      return;
    }
  }
}

region::Description Catalog::describe(const Region& region, unsigned access) const {
  region::Description description = region.describe(epoch(), access);
  description.own_expire_ms = region.expire_ms();
  description.expire_ms = expire_ms_of(region);
  if (registry_ != nullptr) {
    registry_->describe(region, description);
  }
  return description;
}

std::uint64_t Catalog::expire_ms_of(const Region& region) const {
  if (region.is_declared()) {
    return 0;
  }
  const Space* space = space_of(usage_.spaces(), region.name());
  const std::uint64_t own = region.expire_ms();
  const std::uint64_t of_space = space == nullptr ? 0 : space->expire_ms;
  return own == 0 || of_space == 0 ? own + of_space : std::min(own, of_space);
}

void Catalog::set_limits(const Config& config) {
  usage_.set_limits(config.limits);
  usage_.set_spaces(config.spaces);
  for (const auto& [name, entry] : entries_) {
    if (entry.region) {
      usage_.count(name, entry.region->backing().charge());
    }
  }
}

std::string Catalog::name_holders(const Space* space) {
  return holders_.name(usage_, space, [this] {
    std::vector<RegionPtr> all = list();
    for (const auto& [name, staged] : staged_) {
      all.push_back(staged.region);
    }
    return all;
  });
}

void Catalog::check_name_is_free(const std::string& name) const {
  if (const auto found = staged_.find(name); found != staged_.end()) {
    throw Failure(ZAP_ERR_EXISTS, "the region '{}' is being restored by {}", name,
                  found->second.region->owner());
  }
  if (entries_.contains(name)) {
    throw Failure(ZAP_ERR_EXISTS, "the region '{}' {}", name,
                  find(name) ? "already exists" : "is being made or removed");
  }
  checkpointer_.check_no_checkpoint(name);
}

// Takes the name and counts the memory of a new region, which is not yet listed.
RegionPtr Catalog::add_pending(const Checkpoint& header, Usage::Quota quota) {
  const region::Spec& spec = header.spec;
  check_name_is_free(spec.name);
  if ((spec.flags & ZAP_REGION_PERSIST) != 0 && checkpointer_.folder() == nullptr) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' cannot persist, as the daemon has no state_dir",
                  spec.name);
  }
  auto region = std::make_shared<Region>(header, make_backing(context_, spec));
  const auto entry = entries_.emplace(spec.name, Entry{region}).first;
  try {
    usage_.add(spec.name, initial_charge(spec), quota);
  } catch (const std::exception&) {
    entries_.erase(entry);
    throw;
  }
  return region;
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
  std::vector<RegionPtr> regions;
  regions.reserve(specs.size());
  const Config::Limits in_force = usage_.limits();
  usage_.set_limits(limits);
  const Outcome failure = outcome_of([&] {
    for (const region::Spec& spec : specs) {
      regions.push_back(add_pending({spec, region::random_id()}, Usage::Quota::kIgnored));
    }
  });
  usage_.set_limits(in_force);
  if (failure) {
    std::ranges::for_each(regions, [this](const RegionPtr& region) { forget(*region); });
    throw_if(failure);
  }
  co_await allocate_all(regions);
  for (const RegionPtr& region : regions) {
    activate(region);
  }
}

Task<RegionPtr> Catalog::create(const region::Spec& spec, const std::string& owner) {
  co_await await_name(spec.name);
  RegionPtr region = co_await prepare(spec, owner);
  co_await admit(region);
  co_return region;
}

// A client may take any time to fill a staged region.
Task<> Catalog::await_name(const std::string& name) {
  while (entries_.contains(name) && !find(name) && !staged_.contains(name)) {
    co_await name_settled_.wait();
  }
}

Task<RegionPtr> Catalog::prepare(const region::Spec& spec, const std::string& owner) {
  const Checkpoint header{.spec = spec, .id = region::random_id(), .owner = owner};
  co_return co_await prepare(header);
}

Task<RegionPtr> Catalog::create_copy(const Checkpoint& header) {
  RegionPtr region = co_await prepare(header);
  co_await admit(region, nullptr);
  co_return region;
}

Task<RegionPtr> Catalog::prepare(const Checkpoint& header) {
  std::vector<RegionPtr> made(1);
  made.front() = add_pending(header, Usage::Quota::kEnforced);
  co_await allocate_all(made);
  co_return made.front();
}

Task<> Catalog::admit(RegionPtr region) { return admit(std::move(region), registry_); }

Task<> Catalog::admit(RegionPtr region, Registry* registry) {
  staged_.erase(region->name());
  std::exception_ptr failure;
  try {
    co_await region->backing().prepare_to_serve();
    if (region->persists()) {
      checkpointer_.add(region);
      co_await checkpointer_.sync(region);
    }
    if (registry != nullptr) {
      co_await registry->enter(region);
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (failure) {
    co_await discard(region);
    std::rethrow_exception(failure);
  }
  region->note_use();
  set_listed(*region);
}

Task<> Catalog::discard(RegionPtr region) {
  const auto finish = [&](Catalog* self) {
    self->packer_.forget(region->backing());
    self->forget(*region);
  };
  const std::unique_ptr<Catalog, decltype(finish)> at_the_end(this, finish);
  staged_.erase(region->name());
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  if (region->persists()) {
    const auto erase_files = [&] { checkpointer_.folder()->erase(region->name()); };
    co_await outcome_of(workers_.run(erase_files));
  }
  co_await region->backing().close();
  on_removed_(region->name());
}

void Catalog::stage(const RegionPtr& region, const void* maker) {
  staged_.emplace(region->name(), Staged{region, maker});
  name_settled_.notify_all();
}

RegionPtr Catalog::find_staged(const region::Target& target, const void* maker) const {
  const auto found = staged_.find(target.name);
  return found != staged_.end() && found->second.maker == maker &&
                 found->second.region->id() == target.id
             ? found->second.region
             : nullptr;
}

void Catalog::discard_staged(const void* maker) {
  for (const auto& [name, staged] : std::map(staged_)) {
    if (staged.maker == maker) {
      context_.scheduler.spawn(discard(staged.region));
    }
  }
}

void Catalog::check_changeable(const Region& region, std::string_view action) {
  if (region.is_declared()) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be {}, as {}", region.name(), action,
                  region.name() == kDefaultRegion
                      ? "every daemon has it"
                      : "the configuration declares it; take it out there, and send SIGHUP");
  }
  region.backing().check_not_collected(action);
}

Task<> Catalog::remove(RegionPtr region) {
  check_changeable(*region, "removed");
  co_await remove(std::move(region), registry_);
}

Task<> Catalog::remove_copy(RegionPtr region) {
  if (find(region->name()) == region) {
    co_await remove(std::move(region), nullptr);
  }
}

Task<> Catalog::remove(RegionPtr region, Registry* registry) {
  entries_.at(region->name()).listed = false;
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  try {
    if (registry != nullptr) {
      co_await registry->strike(region);
    }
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

// Both names are taken until the end, when the region is listed under the one that it has by then.
Task<> Catalog::rename(RegionPtr region, std::string new_name, Usage::Quota quota) {
  check_changeable(*region, "renamed");
  check_name_is_free(new_name);
  const std::string old_name = region->name();
  const auto finish = [&](Catalog* self) {
    self->entries_.erase(region->name() == old_name ? new_name : old_name);
    self->set_listed(*region);
  };
  entries_.emplace(new_name, Entry());
  const std::unique_ptr<Catalog, decltype(finish)> at_the_end(this, finish);
  entries_.at(old_name).listed = false;
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  co_await rename_in_turn(region, new_name, quota);
}

Task<> Catalog::rename_in_turn(RegionPtr region, const std::string& new_name, Usage::Quota quota) {
  const std::string old_name = region->name();
  if (!region->persists()) {
    give_name(region, new_name, quota);
    co_return;
  }
  const StateFolder& folder = *checkpointer_.folder();
  const auto begin = [&] { folder.begin_rename(old_name, new_name); };
  co_await workers_.run(begin);
  Outcome failure = outcome_of([&] { give_name(region, new_name, quota); });
  if (!failure) {
    failure = co_await outcome_of(checkpointer_.sync_in_turn(region));
  }
  if (failure && region->name() == new_name) {
    give_name(region, old_name, Usage::Quota::kIgnored);
  }
  const auto end = [&] {
    if (failure) {
      folder.erase(new_name);
    }
    folder.end_rename(old_name);
  };
  const Outcome left_over = co_await outcome_of(workers_.run(end));
  throw_if(failure ? failure : left_over);
}

void Catalog::give_name(const RegionPtr& region, const std::string& new_name, Usage::Quota quota) {
  const std::string name = region->name();
  usage_.rename(name, new_name, region->backing().charge(), quota);
  checkpointer_.remove(*region);
  faults_.note(name, Faults::Job::kCheckpoint, {});
  clear_move_fault(*region);
  std::swap(entries_.at(name), entries_.at(new_name));
  region->rename(new_name);
  region->note_use();  // as its new space may have an expiry
  on_removed_(name);
  if (region->persists()) {
    checkpointer_.add(region);
    region->backing().persist_in(*checkpointer_.folder());
  }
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
