#pragma once

#include "daemon/store/plan.hpp"
#include "daemon/store/region.hpp"

namespace libzap::daemon {

// The regions, for the main thread. What takes time is done by workers, and ends in a call to
// `done`, unless it is refused at once with a Failure.
class Store : Immovable {
 public:
  using RegionPtr = std::shared_ptr<Region>;

  struct Counts {
    std::uint64_t checkpoints = 0;
    std::uint64_t failed_checkpoints = 0;
    double checkpoint_seconds = 0;
    std::uint64_t moves = 0;
  };

  // store.cpp. It blocks until every region is there.
  Store(cli::MainLoop& loop, const Config& config);

  [[nodiscard]] RegionPtr find(const std::string& name) const;  // or null
  void create(const region::Spec& spec, const Done& done);
  void remove(const RegionPtr& region, const Done& done);

  // To fresh memory, out of reach of the mappings that peers have had.
  void move(const RegionPtr& region, const Done& done);
  void excuse_move(const Region& region) { note(region, Fault::kMove, {}); }

  [[nodiscard]] std::vector<RegionPtr> list() const;  // by name
  [[nodiscard]] region::Record describe(const Region& region, unsigned access) const;
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  [[nodiscard]] bool has_folder() const { return folder_ != nullptr; }
  [[nodiscard]] const Usage& usage() const { return usage_; }
  [[nodiscard]] const Config::Limits& limits() const { return limits_; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] bool idle() const { return memory_work_.idle() && disk_work_.idle(); }

  // What has failed, and has not worked since. Its keys name the region and the job.
  [[nodiscard]] const auto& faults() const { return faults_; }

  // store_declarations.cpp. All of the regions that a new configuration adds, or none. adopt() then
  // takes over the rest, and make_persistent() gives a checkpoint to each region that is there and
  // is now declared persistent.
  void prepare(const Config& config, const Done& done);
  void adopt(const Config& config);
  void make_persistent(const Config& config, const Done& done);

  // How many regions have content, and are declared persistent, but are not.
  [[nodiscard]] std::size_t unkept(const Config& config) const;

  // What it takes a restart to apply.
  [[nodiscard]] std::vector<std::string> unapplied(const Config& config) const;

  // store_feeds.cpp. A versioned region with no feed but `feed`, and room for `size` bytes; with 0,
  // of any size. `entry` is null for a producer. It only ever calls back.
  void provide(const std::string& name, std::uint64_t size, const Collection* entry,
               const Feed* feed, const Done& done);

  // What the configuration grants to a region that provide() makes.
  [[nodiscard]] region::Rights rights_for(const std::string& name, const Maker& maker) const;
  [[nodiscard]] const std::vector<Rule>& rules() const { return rules_; }

  // store_saving.cpp. By a checkpoint that begins after this call.
  void sync(const RegionPtr& region, const Done& done);

  void end_rounds() { closed_ = true; }

  // Once no writer is left: starts the last checkpoint of each region that still lacks it.
  void close();
  [[nodiscard]] std::size_t unsaved() const;

 private:
  enum class Occasion : std::uint8_t { kSync, kInterval, kStop };
  enum class Fault : std::uint8_t { kCheckpoint, kMove };

  static void enqueue(const RegionPtr& region, Region::Job job);
  static void run_next(const RegionPtr& region);
  void claim_folder(const Config& config);
  RegionPtr make(const Checkpoint& head);
  void place(Region& region) const;
  void check_no_checkpoint(const std::string& name) const;
  void restore(const Checkpoint& head);
  void add(const std::vector<region::Spec>& specs, const Config::Limits& limits, const Done& done);
  void forget(const Region& region);
  void note(const Region& region, Fault fault, const Outcome& outcome);

  void save(const RegionPtr& region, Occasion occasion, const Done& done);
  void save_next_due();

  const std::uint64_t epoch_ = region::random_id();
  std::unique_ptr<StateFolder> folder_;
  Config::Limits limits_;
  cli::MainLoop& loop_;
  std::vector<Rule> rules_;
  std::map<Maker, region::Rights> entry_rights_;
  Usage usage_;
  Counts counts_;
  std::uint64_t checkpoints_begun_ = 0;
  std::map<std::string, RegionPtr> regions_;
  std::map<std::pair<std::string, Fault>, std::string> faults_;

  std::chrono::milliseconds interval_;
  cli::MainLoop::Timer timer_;
  std::vector<RegionPtr> due_;  // in this round of checkpoints
  bool in_round_ = false;
  bool closed_ = false;

  // Apart, so that a slow disk holds up nothing that does not need it.
  Workers memory_work_;
  Workers disk_work_;
};

}  // namespace libzap::daemon
