#include "daemon/collect/feed.hpp"

#include <algorithm>

namespace libzap::daemon {

using namespace std::chrono_literals;

Feed::Feed(const Means& means, Store::RegionPtr region, std::string source,
           std::chrono::milliseconds period, std::function<void()> wake)
    : means_(means),
      region_(std::move(region)),
      patience_(std::clamp(period, 1000ms, 10'000ms)),
      wake_(std::move(wake)),
      waiters_(means.loop),
      overdue_(means.loop, [this] {
        if (began_ && !is_stopped()) {
          mark(delay_.empty() ? "its source is slow to answer" : delay_);
        }
      }) {
  region_->feed = this;
  if (region_->source == source) {
    mirrored_.emplace();
  }
  region_->source = std::move(source);
  region_->stale_cause = "it has not been pulled yet";
  region_->versions->set_stale(true);
}

void Feed::mark(const std::string& cause) {
  if (std::exchange(region_->stale_cause, cause).empty() && !cause.empty()) {
    log::warn("'{}' is stale: {}", region_->name(), cause);
  }
  region_->versions->set_stale(!cause.empty());
}

void Feed::stop(const std::string& cause) {
  if (!is_stopped()) {
    region_->feed = nullptr;
    region_->route.clear();
    region_->stale_cause = cause;
    region_->versions->set_stale(true);
    waiters_.finish(Failure(ZAP_ERR_REMOTE_OPERATION, "{}", cause));
  }
}

void Feed::demand(std::chrono::milliseconds patience, Done done) {
  waiters_.add(patience, std::move(done));
  if (!began_) {
    wake_();
  }
}

void Feed::on_tick(const Ticker::Tick& tick) {
  means_.counts.due += tick.count;
  due_by_ = tick.next;
}

bool Feed::begin() {
  if (began_) {
    return false;
  }
  began_ = Clock::now();
  overdue_.start(patience_);
  return true;
}

void Feed::end(const Outcome& failure) {
  if (is_stopped()) {
    return;
  }
  const auto now = Clock::now();
  const auto began = std::exchange(began_, std::nullopt).value_or(now);
  overdue_.stop();
  delay_.clear();
  PullCounts& counts = means_.counts;
  counts.ended.add();
  counts.failed += failure ? 1U : 0U;
  counts.on_time += std::exchange(due_by_, std::nullopt) >= now && !failure ? 1U : 0U;
  counts.seconds += std::chrono::duration<double>(now - began).count();
  mark(failure ? failure->what() : "");
  waiters_.finish(failure, began);
  if (!waiters_.empty() && !is_stopped()) {
    wake_();
  }
}

bool Feed::has(const region::Version& version) const {
  return region_->versions->version().is_same_as(version);
}

// Within one series, a higher generation is newer whatever the clock says. A lower one may be newer
// too, if the source has been restored with its reservation, and then only the times can tell.
bool Feed::is_ahead_of(const region::Version& version, std::uint64_t series) const {
  const region::Version& own = region_->versions->version();
  if (!mirrored_ || own.generation == 0 || has(version)) {
    return false;
  }
  if (series != 0 && series == mirrored_->series && version.generation > mirrored_->generation) {
    return false;
  }
  return version.time_ms < own.time_ms ||
         (version.time_ms == own.time_ms && version.generation < own.generation);
}

void Feed::commit(std::uint64_t token, const region::Version& version, const Done& done) {
  means_.counts.bytes += version.length;
  region_->versions->commit(token, version, true, done);
}

}  // namespace libzap::daemon
