#pragma once

#include "daemon/collect/ticker.hpp"
#include "daemon/peers/registrar.hpp"
#include "daemon/runtime/meter.hpp"
#include "daemon/store/store.hpp"

namespace libzap::daemon {

struct PullCounts {
  std::uint64_t due = 0;
  std::uint64_t on_time = 0;  // of those: they worked, and ended before the next was due
  Meter ended;
  std::uint64_t failed = 0;
  std::uint64_t bytes = 0;
  double seconds = 0;
};

// The pulls of one region, whatever they are from: who waits for one, and whether it is stale.
class Feed : Immovable {
 public:
  struct Means {
    cli::MainLoop& loop;
    Store& store;
    PullCounts& counts;
    Registrar& registrar;
  };

  // `wake` is to see that a pull begins. The region must have no other feed.
  Feed(const Means& means, Store::RegionPtr region, std::string source,
       std::chrono::milliseconds period, std::function<void()> wake);
  ~Feed() { stop("it is no longer collected"); }

  // The region keeps its version, as a stale one.
  void stop(const std::string& cause);

  // By a pull that begins after this call.
  void demand(std::chrono::milliseconds patience, Done done);

  void on_tick(const Ticker::Tick& tick);
  bool begin();  // false if one is under way
  void note_delay(std::string cause) { delay_ = std::move(cause); }
  void end(const Outcome& failure);

  [[nodiscard]] bool is_stopped() const { return region_->feed != this; }
  [[nodiscard]] const Store::RegionPtr& region() const { return region_; }
  [[nodiscard]] bool has(const region::Version& version) const;

  // For a mirror: whether the source has gone back from the version that it gave before.
  [[nodiscard]] bool is_ahead_of(const region::Version& version, std::uint64_t series) const;
  void note_mirrored(const Generations::Number& at_source) { mirrored_ = at_source; }

  // As Versions::commit(), with a check.
  void commit(std::uint64_t token, const region::Version& version, const Done& done);

 private:
  void mark(const std::string& cause);

  const Means means_;
  const Store::RegionPtr region_;
  const std::chrono::milliseconds patience_;
  const std::function<void()> wake_;
  Waiters waiters_;
  cli::MainLoop::Timer overdue_;
  std::optional<Clock::time_point> began_;
  std::optional<Clock::time_point> due_by_;
  std::string delay_;
  std::optional<Generations::Number> mirrored_;  // if the region's version is from this source
};

}  // namespace libzap::daemon
