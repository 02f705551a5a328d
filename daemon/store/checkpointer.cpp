#include "daemon/store/checkpointer.hpp"

#include <fcntl.h>

#include <algorithm>

#include "daemon/store/save_job.hpp"

namespace libzap::daemon {

Checkpointer::Checkpointer(Scheduler& scheduler, Faults& faults, const Config& config,
                           const Handover* inherited)
    : scheduler_(scheduler),
      faults_(faults),
      epoch_(inherited != nullptr ? inherited->daemon().epoch : region::random_id()),
      interval_(config.checkpoint_interval),
      timer_(scheduler.loop(), [this] { scheduler_.spawn(run_round()); }) {
  std::string path = config.state_dir.text;
  if (inherited == nullptr) {
    if (!path.empty()) {
      open_folder(path);
    }
    return;
  }
  const FolderRecord& old = inherited->daemon().folder;
  const bool is_same = inherited->had_folder(path);
  if (!is_same && !path.empty()) {
    if (const Outcome failure = outcome_of([&] { open_folder(path, old.path); })) {
      log::error("{}", failure->what());
    }
  }
  if (old.path.empty()) {
    return;
  }
  File lock(static_cast<int>(old.lock), "the lock of the state folder");
  fcntl(lock.fd(), F_SETFD, FD_CLOEXEC);
  if (!folder_) {
    folder_ = std::make_unique<StateFolder>(is_same ? path : old.path);
    folder_->adopt_lock(std::move(lock));
    has_inherited_folder_ = true;
    timer_.start(interval_);
  }
}

FolderRecord Checkpointer::hand_over(HandoverWriter& handover) const {
  if (!folder_) {
    return {};
  }
  const struct stat lock = folder_->lock()->status();
  return {folder_->path(), handover.pass(folder_->lock()->fd()), lock.st_dev, lock.st_ino};
}

SavedRecord Checkpointer::hand_over(const Region& region) const {
  const std::optional<Saved>& saved = entries_.at(region.name())->saved;
  if (!saved) {
    return {};
  }
  return {saved->format,
          saved->header,
          to_text(region::bytes_of(saved->hashes)) + to_text(saved->seal),
          saved->end,
          saved->is_synced ? 1U : 0U,
          {saved->file.begin(), saved->file.end()}};
}

void Checkpointer::take_over(const RegionPtr& region, const SavedRecord& record) {
  if (record.format == 0 || !has_inherited_folder_) {
    add(region);
    return;
  }
  Saved saved{record.header, to_hashes(record.hashes)};
  saved.seal = saved.hashes.back();
  saved.hashes.pop_back();
  saved.end = record.end;
  std::copy_n(record.file.begin(), std::min(record.file.size(), saved.file.size()),
              saved.file.begin());
  saved.format = static_cast<std::uint32_t>(record.format);
  saved.is_synced = record.is_synced != 0;
  add(region, std::move(saved));
}

void Checkpointer::open_folder(const std::string& path, const std::string& moved_from) {
  auto folder = std::make_unique<StateFolder>(path);
  folder->create_and_lock();
  if (moved_from.empty()) {
    folder->check_move_has_ended();
  }
  folder->begin_move(moved_from);
  folder_ = std::move(folder);
  timer_.start(interval_);
}

void Checkpointer::set_interval(std::chrono::milliseconds interval) {
  if (std::exchange(interval_, interval) != interval && folder_ && !in_round_) {
    timer_.start(interval_);
  }
}

void Checkpointer::check_no_checkpoint(const std::string& name) const {
  if (folder_ && folder_->has_checkpoint(name)) {
    throw Failure(ZAP_ERR_EXISTS, "there is a checkpoint '{}', which only a restart can load",
                  folder_->file_of(name));
  }
}

void Checkpointer::add(const RegionPtr& region, std::optional<Saved> saved) {
  entries_[region->name()] = std::make_shared<Entry>(Entry{region, std::move(saved)});
}

bool Checkpointer::is_current(const EntryPtr& entry) const {
  const auto found = entries_.find(entry->region->name());
  return found != entries_.end() && found->second == entry;
}

Task<> Checkpointer::sync(RegionPtr region) {
  if (!entries_.contains(region->name())) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not persistent, so it cannot be synced",
                  region->name());
  }
  const EntryPtr entry = entries_.at(region->name());
  const std::uint64_t begun_before = entry->syncs_begun;
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  if (entry->syncs_begun == begun_before) {
    entry->last_sync = Failure(ZAP_ERR_RESOURCE, "out of memory");  // unless save() returns
    ++entry->syncs_begun;
    entry->last_sync = co_await save(*entry, When::kWhileServing);
  }
  throw_if(entry->last_sync);
}

Task<> Checkpointer::sync_in_turn(RegionPtr region) {
  const EntryPtr entry = entries_.at(region->name());
  throw_if(co_await save(*entry, When::kWhileServing));
}

Task<> Checkpointer::for_each(std::vector<EntryPtr> entries,
                              std::function<Task<>(const EntryPtr&)> job) {
  constexpr std::size_t kAtOnce = 8;
  TaskGroup lanes(scheduler_);
  std::size_t next = 0;
  const auto run_lane = [&]() -> Task<> {
    while (next < entries.size()) {
      if (const EntryPtr& entry = entries[next++]; is_current(entry)) {
        lanes.add_failure(co_await outcome_of(job(entry)));
      }
    }
  };
  for (std::size_t lane = 0; lane < kAtOnce; ++lane) {
    lanes.add_failure(outcome_of([&] { lanes.spawn(run_lane()); }));
  }
  co_await lanes.join();
}

Task<> Checkpointer::sync_all(std::vector<RegionPtr> regions) {
  std::vector<EntryPtr> due;
  due.reserve(regions.size());
  for (const RegionPtr& region : regions) {
    due.push_back(entries_.at(region->name()));
  }
  const auto sync_one = [this](const EntryPtr& entry) -> Task<> {
    const AsyncMutex::Guard turn = co_await entry->region->lock_maintenance();
    if (is_current(entry)) {
      throw_if(co_await save(*entry, When::kWhileServing));
    }
  };
  co_await for_each(std::move(due), sync_one);
}

Task<> Checkpointer::await_round() {
  while (in_round_) {
    co_await round_ended_.wait();
  }
}

// It saves one region at a time, so that a sync finds a worker free.
Task<> Checkpointer::run_round() {
  in_round_ = true;
  try {
    const std::map<std::string, EntryPtr> due = entries_;
    for (auto next = due.begin(); next != due.end() && !stopping_; ++next) {
      const EntryPtr& entry = next->second;
      const AsyncMutex::Guard turn = co_await entry->region->lock_maintenance();
      if (is_current(entry) && !stopping_) {
        co_await save(*entry, When::kWhileServing);
      }
    }
  } catch (const std::bad_alloc&) {
    log::error("a round of checkpoints was cut short: out of memory");
  }
  in_round_ = false;
  round_ended_.notify_all();
  timer_.start(interval_);
}

Task<> Checkpointer::save_last() {
  std::vector<EntryPtr> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    all.push_back(entry);
  }
  const auto save_one = [this](const EntryPtr& entry) { return save_last_of(entry); };
  co_await for_each(std::move(all), save_one);
  const Outcome failure = co_await outcome_of(save_clean_stops());
  if (failure) {
    log::warn("clients may take this stop for a crash: {}", failure->what());
  }
}

Task<> Checkpointer::save_clean_stops() {
  std::vector<CleanStop> stops;
  for (const auto& [name, entry] : entries_) {
    if (entry->clean_stop) {
      stops.push_back(*entry->clean_stop);
    }
  }
  if (!stops.empty()) {
    const auto write_file = [&] { folder_->save_clean_stops(stops); };
    co_await small_jobs_.run(write_file);
  }
  if (std::ranges::all_of(entries_, [](const auto& each) { return each.second->saved_at_stop; })) {
    co_await end_move();
  }
}

Task<> Checkpointer::end_move() {
  if (folder_) {
    const auto remove_note = [&] { folder_->end_move(); };
    co_await small_jobs_.run(remove_note);
  }
}

Task<> Checkpointer::save_last_of(EntryPtr entry) {
  const AsyncMutex::Guard turn = co_await entry->region->lock_maintenance();
  if (is_current(entry) && !entry->saved_at_stop) {
    const Outcome failure = co_await save(*entry, When::kAtStop);
    entry->saved_at_stop = !failure;
  }
}

std::size_t Checkpointer::unsaved() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      entries_, [](const auto& named) { return !named.second->saved_at_stop; }));
}

// The caller has the region's turn.
Task<Outcome> Checkpointer::save(Entry& entry, When when) {
  Outcome failure = co_await outcome_of(write(entry, when));
  faults_.note(entry.region->name(), Faults::Job::kCheckpoint, failure);
  counts_.failed += failure ? 1U : 0U;
  co_return failure;
}

Task<> Checkpointer::write(Entry& entry, When when) {
  constexpr std::size_t kEpochsKept = 16;
  constexpr std::uint64_t kLargestSmall = 16 * kMiB;
  const Time began = Clock::now();
  Region& region = *entry.region;
  SaveJob job{*folder_, entry.saved, region.header(), when == When::kAtStop};
  job.header.saved_ms = region::unix_ms();
  std::vector<std::uint64_t>& intact = job.header.intact;
  if (job.is_last) {
    intact.insert(intact.begin(), epoch_);
    intact.resize(std::min(intact.size(), kEpochsKept));
  }
  const std::unique_ptr<Snapshot> snapshot = region.backing().snapshot(job.header, when);
  const auto write_file = [&] { job.run(*snapshot); };
  Workers& workers = job.header.data_size() <= kLargestSmall ? small_jobs_ : large_jobs_;
  co_await workers.run(write_file);
  if (job.written) {
    ++counts_.written;
    counts_.bytes += *job.written;
    counts_.seconds += std::chrono::duration<double>(Clock::now() - began).count();
    region.note_saved(job.header);
  } else if (job.is_last && entry.saved) {
    entry.clean_stop = std::make_unique<CleanStop>(CleanStop{to_text(entry.saved->seal), intact});
  }
}

}  // namespace libzap::daemon
