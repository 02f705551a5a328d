#pragma once

#include "daemon/store/faults.hpp"
#include "daemon/store/region.hpp"

namespace libzap::daemon {

// Writes the checkpoints of the persistent regions: on request, at each interval, and at the stop.
// It owns the state folder. Only the main thread uses it.
class Checkpointer : Immovable {
 public:
  struct Counts {
    std::uint64_t written = 0;
    std::uint64_t failed = 0;
    std::uint64_t bytes = 0;
    double seconds = 0;
  };

  // Claims the configuration's state folder, if it has one. `inherited` is null unless this is a
  // restart in place, which goes on with the old folder if the new one cannot be used.
  Checkpointer(Scheduler& scheduler, Faults& faults, const Config& config,
               const Handover* inherited);
  [[nodiscard]] FolderRecord hand_over(HandoverWriter& handover) const;
  [[nodiscard]] SavedRecord hand_over(const Region& region) const;
  void take_over(const RegionPtr& region, const SavedRecord& record);
  [[nodiscard]] bool has_inherited_folder() const { return has_inherited_folder_; }

  void open_folder(const std::string& path, const std::string& moved_from = "");
  [[nodiscard]] const StateFolder* folder() const { return folder_.get(); }  // or null
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }  // names this run of the daemon
  [[nodiscard]] const Counts& counts() const { return counts_; }
  void set_interval(std::chrono::milliseconds interval);

  // Throws Failure if the folder has a checkpoint of that name.
  void check_no_checkpoint(const std::string& name) const;

  // A region gets checkpoints from add() until remove(). `saved` is what it was restored from.
  void add(const RegionPtr& region, std::optional<Saved> saved = {});
  void remove(const Region& region) { entries_.erase(region.name()); }

  // Saves the region by a checkpoint that begins after this call. All who ask before a checkpoint
  // begins share it.
  Task<> sync(RegionPtr region);

  // The same for a caller that has the region's maintenance lock.
  Task<> sync_in_turn(RegionPtr region);

  // Syncs each of them that is still there, a few at a time.
  Task<> sync_all(std::vector<RegionPtr> regions);

  // Says that a new state folder has every checkpoint.
  Task<> end_move();

  void end_rounds() { stopping_ = true; }
  void resume_rounds() { stopping_ = false; }
  Task<> await_round();

  // Once no writer is left, writes the last checkpoint of each region that still lacks it.
  Task<> save_last();
  [[nodiscard]] std::size_t unsaved() const;

 private:
  using When = Backing::Checkpointing;

  struct Entry {
    RegionPtr region;
    std::optional<Saved> saved;  // whoever has the region's turn may use it
    std::uint64_t syncs_begun = 0;
    Outcome last_sync{};
    bool saved_at_stop = false;
    std::unique_ptr<CleanStop> clean_stop{};
  };
  using EntryPtr = std::shared_ptr<Entry>;

  [[nodiscard]] bool is_current(const EntryPtr& entry) const;
  Task<> run_round();
  Task<> save_last_of(EntryPtr entry);
  Task<> for_each(std::vector<EntryPtr> entries, std::function<Task<>(const EntryPtr&)> job);
  Task<> save_clean_stops();
  Task<Outcome> save(Entry& entry, When when);
  Task<> write(Entry& entry, When when);

  Scheduler& scheduler_;
  Faults& faults_;
  const std::uint64_t epoch_;
  std::unique_ptr<StateFolder> folder_;
  std::map<std::string, EntryPtr> entries_;  // by name
  Counts counts_;
  std::chrono::milliseconds interval_;
  cli::MainLoop::Timer timer_;
  bool in_round_ = false;
  Event round_ended_;
  bool has_inherited_folder_ = false;
  bool stopping_ = false;

  // These are apart from the catalog's workers, so that a slow disk holds up nothing else, and from
  // each other, so that a small region does not wait for large ones.
  Workers small_jobs_;
  Workers large_jobs_;
};

}  // namespace libzap::daemon
