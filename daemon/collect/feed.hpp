#pragma once

#include "daemon/collect/ticker.hpp"
#include "daemon/peers/registrar.hpp"
#include "daemon/runtime/meter.hpp"
#include "daemon/store/backing/versioned_backing.hpp"
#include "daemon/store/catalog.hpp"

namespace libzap::daemon {

struct PullCounts {
  std::uint64_t due = 0;
  std::uint64_t on_time = 0;  // of those, the ones that worked and ended before the next was due
  Meter ended;
  std::uint64_t failed = 0;
  std::uint64_t bytes = 0;
  double seconds = 0;
};

class Feed;

// What the collector lends to its feeds, producers and upstreams.
struct CollectContext {
  Scheduler& scheduler;
  Catalog& catalog;
  Registrar& registrar;
  FeedRights rights;
  PullCounts counts{};
  std::map<const Region*, Feed*> feeds{};  // those that have not stopped
};

// One pull of a region, for those who wait for its outcome.
class Pull : Immovable {
 public:
  // Throws the pull's failure, or ZAP_ERR_TIMEOUT if it has not ended in that time.
  Task<> wait(std::chrono::milliseconds patience);
  void end(const Outcome& outcome);

 private:
  Event ended_;
  Outcome outcome_;
};

// The pulls of one region, whatever they are from: who waits for one, and whether the region is
// stale. A Producer or an Upstream owns the feed, and makes the pulls.
class Feed : Immovable {
 public:
  struct Owner {
    std::function<void()> wake;  // asks for a pull

    // Whether the pull is at work, or was at that time or later. Fetching a large value is work: if
    // that stalls, the connection's own deadline ends it.
    std::function<bool(Time)> has_got_on_since;
  };

  static constexpr std::uint64_t kLongestSmall = 256 * kKiB;  // of a value

  // The region must be versioned, and have no other feed.
  Feed(CollectContext& context, RegionPtr region, Source source, std::chrono::milliseconds period,
       Owner owner);
  ~Feed();

  // The region keeps its version, as a stale one.
  void stop(const std::string& cause);
  [[nodiscard]] bool is_stopped() const { return stopped_; }

  // Returns a pull that begins after this call.
  std::shared_ptr<Pull> request_pull();

  // The owner reports its pulls by these. begin() starts the clock, unless that is running.
  // begin_reading() comes once in each pull, before it looks at the source: the pull answers only
  // the requests that came before that.
  void on_tick(const Ticker::Tick& tick);
  void begin();
  void begin_reading();
  void note_delay(const char* cause);  // why the pull has to try again
  void end(const Outcome& failure);

  [[nodiscard]] const RegionPtr& region() const { return region_; }
  [[nodiscard]] VersionedBacking& versions() const { return versions_; }
  [[nodiscard]] bool has(const region::Version& version) const;

  // For a mirror: whether the source has gone back from the version that it gave before.
  [[nodiscard]] bool is_ahead_of(const region::Version& version, std::uint64_t series) const;
  void note_mirrored(const Generations::Number& at_source) { mirrored_ = at_source; }

 private:
  void mark_stale(const std::string& cause);
  void check_progress();

  CollectContext& context_;
  const RegionPtr region_;
  std::optional<Region::User> user_;  // until it stops
  VersionedBacking& versions_;
  const std::chrono::milliseconds stale_after_;  // without progress
  const Owner owner_;
  cli::MainLoop::Timer overdue_;
  bool stopped_ = false;
  std::shared_ptr<Pull> requested_;  // null unless somebody waits for the next pull

  // These describe the pull that is under way.
  std::optional<Time> began_;
  std::optional<Time> due_by_;
  std::string delay_;
  std::shared_ptr<Pull> awaited_;

  std::optional<Generations::Number> mirrored_;  // if the region's version is from this source
};

}  // namespace libzap::daemon
