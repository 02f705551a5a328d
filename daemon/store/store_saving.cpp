// When checkpoints are made.
#include <algorithm>

#include "daemon/store/store.hpp"

namespace libzap::daemon {
namespace {

using std::chrono::steady_clock;

// What a worker needs for a checkpoint, and what it has found.
struct Saving {
  Checkpoint head;
  std::optional<Checksum> previous;          // if it may be kept where nothing has changed
  std::optional<Checksum> last_resort{};     // if it may be kept where no other can be written
  std::optional<Checksum> sum{};             // of the one that it wrote
  std::optional<Reservation> reservation{};  // to follow the last one
  steady_clock::time_point began = steady_clock::now();

  void run(const StateFolder& folder, Bytes live) {
    try {
      if (!previous || previous != checksum_of(live) || !folder.holds(head.spec.name)) {
        sum = folder.save(head, live);
      }
    } catch (const Failure& failure) {
      if (last_resort && last_resort == checksum_of(live) && folder.holds(head.spec.name)) {
        return;
      }
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "the checkpoint of '{}' failed: {}", head.spec.name,
                    failure.what());
    }
    if (reservation) {  // without it, the next run only skips some numbers
      outcome_of([&] { folder.reserve(head.spec.name, *reservation); });
    }
  }
};

}  // namespace

// For the job that is under way.
void Store::save(const RegionPtr& region, Occasion occasion, const Done& done) {
  constexpr std::size_t kEpochsKept = 16;
  const auto saving = std::make_shared<Saving>(
      Saving{region->head, occasion == Occasion::kInterval ? region->saved_sum : std::nullopt});
  saving->head.saved_ms = region::unix_ms();
  if (occasion == Occasion::kStop) {
    saving->last_resort = region->saved_sum;
    auto& intact = saving->head.intact;
    intact.insert(intact.begin(), epoch_);
    intact.resize(std::min(intact.size(), kEpochsKept));
  }
  Versions::Claim held;
  if (!region->versions) {
    extend(saving->head.lineage, {epoch_, ++checkpoints_begun_});
  } else {
    if (occasion == Occasion::kStop) {
      region->versions->freeze();
      saving->reservation = region->versions->generations().last_reservation();
    }
    held = region->versions->hold();
    saving->head.lineage = region->versions->generations().lineage();
    saving->head.source = region->source;
    saving->head.version = region->versions->version();
    if (saving->head.version.generation != region->head.version.generation) {
      saving->previous = saving->last_resort = std::nullopt;
    }
  }
  const auto write = [this, region, saving, occasion, held] {
    if (occasion == Occasion::kStop && !held.slot) {
      region->placement->withdraw_from_writers();  // one on shm may not have noticed the end yet
    }
    const Segment& memory = held.slot ? *held.slot : *region->placement;
    saving->run(*folder_, memory.bytes().first(saving->head.data_size()));
  };
  disk_work_.run(write, [this, region, saving, done, token = held.token](const Outcome& outcome) {
    if (region->versions) {
      region->versions->release(token);
    }
    note(*region, Fault::kCheckpoint, outcome);
    if (outcome) {
      ++counts_.failed_checkpoints;
      region->saved_sum.reset();
    } else if (saving->sum) {
      ++counts_.checkpoints;
      counts_.checkpoint_seconds +=
          std::chrono::duration<double>(steady_clock::now() - saving->began).count();
      region->saved_sum = saving->sum;
      region->head.saved_ms = saving->head.saved_ms;
      region->head.version = saving->head.version;
      region->head.lineage = saving->head.lineage;
    }
    done(outcome);
  });
}

// All that ask before a checkpoint begins share it.
void Store::sync(const RegionPtr& region, const Done& done) {
  if (!region->persists()) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not persistent, so it cannot be synced",
                  region->name());
  }
  region->after_next_checkpoint.push_back(done);
  if (region->after_next_checkpoint.size() > 1) {
    return;
  }
  enqueue(region, [this, region](const auto& ended) {
    save(region, Occasion::kSync,
         [waiters = std::exchange(region->after_next_checkpoint, {}), ended](const auto& outcome) {
           ended();
           for (const Done& waiter : waiters) {
             waiter(outcome);
           }
         });
  });
}

// One at a time, so that a sync finds a worker free.
void Store::save_next_due() {
  while (!due_.empty() && !(due_.back()->listed && due_.back()->persists())) {
    due_.pop_back();
  }
  in_round_ = !due_.empty() && !closed_;
  if (!in_round_) {
    due_.clear();
    timer_.start(interval_);
    return;
  }
  const RegionPtr region = std::move(due_.back());
  due_.pop_back();
  enqueue(region, [this, region](const auto& ended) {
    save(region, Occasion::kInterval, [this, ended](const Outcome& /*outcome*/) {
      ended();
      save_next_due();
    });
  });
}

void Store::close() {
  for (const RegionPtr& region : list()) {
    if (region->persists() && !region->saved_at_stop) {
      enqueue(region, [this, region](const auto& ended) {
        save(region, Occasion::kStop, [region, ended](const Outcome& failure) {
          region->saved_at_stop = !failure;
          ended();
        });
      });
    }
  }
}

std::size_t Store::unsaved() const {
  return static_cast<std::size_t>(std::ranges::count_if(regions_, [](const auto& entry) {
    return entry.second->persists() && !entry.second->saved_at_stop;
  }));
}

}  // namespace libzap::daemon
