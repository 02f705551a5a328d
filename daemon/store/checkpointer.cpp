#include "daemon/store/checkpointer.hpp"

#include <algorithm>

namespace libzap::daemon {
namespace {

// A worker's part of one checkpoint.
struct SaveJob {
  // Whether the file on disk has that checksum, and the live bytes have it too.
  [[nodiscard]] bool is_unchanged(const std::optional<Checksum>& saved, Bytes live) const {
    return saved && saved == checksum_of(live) && folder.has_checkpoint(header.spec.name);
  }

  void run(Snapshot& snapshot) {
    const Bytes live = snapshot.bytes();
    try {
      if (!is_unchanged(skip_if, live)) {
        written = folder.save(header, live);
      }
    } catch (const Failure& failure) {
      if (is_unchanged(fall_back_on, live)) {
        return;
      }
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "the checkpoint of '{}' failed: {}", header.spec.name,
                    failure.what());
    }
    snapshot.after_save(folder);
  }

  const StateFolder& folder;
  Checkpoint header;
  std::optional<Checksum> skip_if{};       // the last file stays if the bytes still have this sum
  std::optional<Checksum> fall_back_on{};  // the same, but only if no new file can be written
  std::optional<Checksum> written{};
};

}  // namespace

Checkpointer::Checkpointer(Scheduler& scheduler, Faults& faults, const Config& config)
    : scheduler_(scheduler),
      faults_(faults),
      interval_(config.checkpoint_interval),
      timer_(scheduler.loop(), [this] { scheduler_.spawn(run_round()); }) {
  if (!config.state_dir.text.empty()) {
    open_folder(config.state_dir.text);
  }
}

void Checkpointer::open_folder(const std::string& path) {
  auto folder = std::make_unique<StateFolder>(path);
  folder->create_and_lock();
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

void Checkpointer::add(const RegionPtr& region) {
  entries_[region->name()] = std::make_shared<Entry>(Entry{region});
}

bool Checkpointer::is_current(const EntryPtr& entry) const {
  const auto found = entries_.find(entry->region->name());
  return found != entries_.end() && found->second == entry;
}

Task<> Checkpointer::sync(RegionPtr region) {
  if (!region->persists()) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not persistent, so it cannot be synced",
                  region->name());
  }
  const EntryPtr entry = entries_.at(region->name());
  const std::uint64_t begun_before = entry->syncs_begun;
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  if (entry->syncs_begun == begun_before) {
    entry->last_sync = Failure(ZAP_ERR_RESOURCE, "out of memory");  // unless save() returns
    ++entry->syncs_begun;
    entry->last_sync = co_await save(*region, Trigger::kSync);
  }
  throw_if(entry->last_sync);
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
        co_await save(*entry->region, Trigger::kInterval);
      }
    }
  } catch (const std::bad_alloc&) {
    log::error("a round of checkpoints was cut short: out of memory");
  }
  in_round_ = false;
  timer_.start(interval_);
}

Task<> Checkpointer::save_last() {
  TaskGroup saves(scheduler_);
  for (const auto& [name, entry] : entries_) {
    saves.spawn(save_last_of(entry));
  }
  co_await saves.join();
}

Task<> Checkpointer::save_last_of(EntryPtr entry) {
  const AsyncMutex::Guard turn = co_await entry->region->lock_maintenance();
  if (is_current(entry) && !entry->saved_at_stop) {
    const Outcome failure = co_await save(*entry->region, Trigger::kStop);
    entry->saved_at_stop = !failure;
  }
}

std::size_t Checkpointer::unsaved() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      entries_, [](const auto& named) { return !named.second->saved_at_stop; }));
}

// The caller has the region's turn.
Task<Outcome> Checkpointer::save(Region& region, Trigger trigger) {
  Outcome failure = co_await outcome_of(write(region, trigger));
  faults_.note(region.name(), Faults::Job::kCheckpoint, failure);
  if (failure) {
    ++counts_.failed;
    region.forget_saved_sum();
  }
  co_return failure;
}

Task<> Checkpointer::write(Region& region, Trigger trigger) {
  constexpr std::size_t kEpochsKept = 16;
  const Time began = Clock::now();
  SaveJob job{*folder_, region.header()};
  const std::uint64_t saved_generation = job.header.version.generation;
  job.header.saved_ms = region::unix_ms();
  if (trigger == Trigger::kStop) {
    std::vector<std::uint64_t>& intact = job.header.intact;
    intact.insert(intact.begin(), epoch_);
    intact.resize(std::min(intact.size(), kEpochsKept));
  }
  const std::unique_ptr<Snapshot> snapshot = region.backing().snapshot(
      job.header, trigger == Trigger::kStop ? Backing::Checkpointing::kAtStop
                                            : Backing::Checkpointing::kWhileServing);
  if (job.header.version.generation == saved_generation) {
    job.skip_if = trigger == Trigger::kInterval ? region.saved_sum() : std::nullopt;
    job.fall_back_on = trigger == Trigger::kStop ? region.saved_sum() : std::nullopt;
  }
  const auto write_file = [&] { job.run(*snapshot); };
  co_await workers_.run(write_file);
  if (job.written) {
    ++counts_.written;
    counts_.seconds += std::chrono::duration<double>(Clock::now() - began).count();
    region.note_saved(job.header, *job.written);
  }
}

}  // namespace libzap::daemon
