#include "daemon/collect/feed.hpp"

#include <algorithm>

namespace libzap::daemon {

using namespace std::chrono_literals;

Task<> Pull::wait(std::chrono::milliseconds patience) {
  const bool in_time = co_await ended_.wait(Clock::now() + patience);
  if (!in_time) {
    throw Failure(ZAP_ERR_TIMEOUT, "it has not answered in time");
  }
  throw_if(outcome_);
}

void Pull::end(const Outcome& outcome) {
  outcome_ = outcome;
  ended_.set();
}

Feed::Feed(CollectContext& context, RegionPtr region, Source source,
           std::chrono::milliseconds period, Owner owner)
    : context_(context),
      region_(std::move(region)),
      versions_(*region_->backing_as<VersionedBacking>()),
      stale_after_(std::clamp(period, 1000ms, 10'000ms)),
      owner_(std::move(owner)),
      overdue_(context.scheduler.loop(), [this] { check_progress(); }) {
  if (versions_.source().text == source.text) {
    mirrored_.emplace();
  }
  user_.emplace(region_, region::Use());
  source.is_collected = true;
  source.stale_cause = "it has not been pulled yet";
  context_.feeds[region_.get()] = this;
  versions_.set_source(std::move(source));
}

Feed::~Feed() {
  attempt([this] { stop("it is no longer collected"); },
          [](zap_err_t status, const char* /*cause*/) { return status; });
}

void Feed::stop(const std::string& cause) {
  if (std::exchange(stopped_, true)) {
    return;
  }
  context_.feeds.erase(region_.get());
  user_.reset();
  versions_.set_source({versions_.source().kind, versions_.source().text, false, cause});
  for (const auto& pull : {std::move(awaited_), std::move(requested_)}) {
    if (pull) {
      pull->end(Failure(ZAP_ERR_REMOTE_OPERATION, "{}", cause));
    }
  }
}

// An empty cause marks the region as up to date.
void Feed::mark_stale(const std::string& cause) {
  if (versions_.source().stale_cause.empty() && !cause.empty()) {
    log::warn("'{}' is stale: {}", region_->name(), cause);
  }
  versions_.set_stale_cause(cause);
}

void Feed::check_progress() {
  if (!began_ || stopped_) {
    return;
  }
  if (owner_.has_got_on_since(Clock::now() - stale_after_)) {
    overdue_.start(stale_after_);
  } else {
    mark_stale(delay_.empty() ? "its source is slow to answer" : delay_);
  }
}

// A pull that keeps starting over makes progress, but may never end.
void Feed::note_delay(const char* cause) {
  delay_ = cause;
  if (began_ && !stopped_ && Clock::now() - *began_ >= stale_after_) {
    mark_stale(delay_);
  }
}

std::shared_ptr<Pull> Feed::request_pull() {
  if (!requested_) {
    requested_ = std::make_shared<Pull>();
  }
  std::shared_ptr<Pull> pull = requested_;
  if (!began_) {
    owner_.wake();
  }
  return pull;
}

void Feed::on_tick(const Ticker::Tick& tick) {
  context_.counts.due += tick.count;
  due_by_ = tick.next;
}

void Feed::begin() {
  if (!began_) {
    began_ = Clock::now();
    overdue_.start(stale_after_);
  }
}

void Feed::begin_reading() {
  begin();
  awaited_ = std::move(requested_);
}

void Feed::end(const Outcome& failure) {
  if (stopped_) {
    return;
  }
  begin();  // a pattern's region gets its feed only during its first pull
  const Time now = Clock::now();
  const Time began = std::exchange(began_, std::nullopt).value_or(now);
  overdue_.stop();
  delay_.clear();
  PullCounts& counts = context_.counts;
  counts.ended.add();
  counts.failed += failure ? 1U : 0U;
  counts.on_time += std::exchange(due_by_, std::nullopt) >= now && !failure ? 1U : 0U;
  counts.seconds += std::chrono::duration<double>(now - began).count();
  mark_stale(failure ? failure->what() : "");
  if (const auto pull = std::move(awaited_)) {
    pull->end(failure);
  }
  if (requested_) {
    owner_.wake();
  }
}

bool Feed::has(const region::Version& version) const {
  return versions_.version().is_same_as(version);
}

// Within one series, a higher generation is newer whatever the clock says. A lower one may be newer
// too, if the source has been restored with its reservation, and then only the times can tell.
bool Feed::is_ahead_of(const region::Version& version, std::uint64_t series) const {
  const region::Version& own = versions_.version();
  if (!mirrored_ || own.generation == 0 || has(version)) {
    return false;
  }
  if (series != 0 && series == mirrored_->series && version.generation > mirrored_->generation) {
    return false;
  }
  return version.time_ms < own.time_ms ||
         (version.time_ms == own.time_ms && version.generation < own.generation);
}

}  // namespace libzap::daemon
