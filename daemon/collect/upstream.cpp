#include "daemon/collect/upstream.hpp"

#include <algorithm>

#include "daemon/collect/provision.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

region::PublishRequest schedule_of(const Collection& entry) {
  return {entry.from.front() + entry.region, static_cast<std::uint64_t>(entry.every.count()),
          entry.offset ? static_cast<std::uint64_t>(entry.offset->count()) : region::kAny};
}

// Any other failure would hit every region of the round, each after its own timeout.
bool is_of_one_region(const Failure& failure) {
  return failure.status() >= ZAP_ERR_LOCAL_LEN && failure.status() <= ZAP_ERR_REMOTE_OPERATION;
}

// Why a mirror is stale though its pull has worked, if it is.
Outcome staleness(const Feed& feed, const region::Version& at_source) {
  if (!feed.has(at_source) && at_source.generation != 0) {
    return Failure(ZAP_ERR_REMOTE_OPERATION,
                   "its source has gone back to generation {}, so it keeps its newer value until "
                   "the source commits again",
                   at_source.generation);
  }
  if ((at_source.flags & region::Version::kStale) != 0) {
    return Failure(ZAP_ERR_REMOTE_OPERATION, "it is stale at its source");
  }
  if (!feed.has(at_source)) {
    return Failure(ZAP_ERR_REMOTE_OPERATION,
                   "its source has gone back, and has no version yet, so it keeps its value");
  }
  return std::nullopt;
}

}  // namespace

Upstream::Upstream(CollectContext& context, Workers& workers, const Collection& entry)
    : context_(context),
      entry_(entry),
      daemon_(workers),
      ticker_(context.scheduler.loop(), schedule_of(entry), [this](const Ticker::Tick& tick) {
        for (const auto& [name, feed] : feeds_) {
          feed->on_tick(tick);
          feed->begin();
        }
        start_round();
      }) {}

void Upstream::start_round() {
  round_due_ = true;
  if (!running_ && !stopped_) {
    context_.scheduler.spawn(run_rounds(shared_from_this()));
  }
}

void Upstream::stop() {
  stopped_ = true;
  feeds_.clear();
  context_.scheduler.spawn(disconnect(shared_from_this()));
}

Task<> Upstream::disconnect(std::shared_ptr<Upstream> self) { co_await self->daemon_.disconnect(); }

void Upstream::check_running() const {
  if (stopped_) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "it is no longer collected");
  }
}

Task<> Upstream::run_rounds(std::shared_ptr<Upstream> self) {
  const auto mark_idle = [](Upstream* upstream) { upstream->running_ = false; };
  const std::unique_ptr<Upstream, void (*)(Upstream*)> running(self.get(), mark_idle);
  self->running_ = true;
  // A region that is named in full is there from the start, to say why it is empty.
  if (!std::exchange(self->started_, true) && !self->entry_.is_pattern()) {
    co_await outcome_of(self->provide_feed(self->entry_.region, 0));
  }
  while (std::exchange(self->round_due_, false) && !self->stopped_) {
    co_await self->run_round();
  }
}

Task<> Upstream::run_round() {
  std::set<std::string> unvisited;
  for (const auto& [name, feed] : feeds_) {
    feed->begin();
    unvisited.insert(name);
  }
  std::string last_error;
  const Outcome failure = co_await outcome_of(pull_all(unvisited, last_error));
  if (stopped_) {
    co_return;
  }
  for (const std::string& name : unvisited) {
    feeds_.at(name)->end(
        failure.value_or(Failure(ZAP_ERR_REMOTE_MAP, "its source no longer has it")));
    if (!failure) {
      feeds_.extract(name).mapped()->stop("its source no longer has it");
    }
  }
  last_error = failure ? failure->what() : last_error;
  if (std::exchange(last_error_, last_error) != last_error && !last_error.empty()) {
    log::warn("cannot collect {}: {}", entry_.title(), last_error_);
  }
  if (failure) {
    remotes_.clear();
    co_await daemon_.disconnect();
  }
}

// It throws a failure of the whole source. That of one region goes to `trouble`.
Task<> Upstream::pull_all(std::set<std::string>& unvisited, std::string& last_error) {
  if (!daemon_.has_client()) {
    co_await daemon_.connect(entry_);
    next_listing_ = {};
  }
  co_await find_remotes();
  for (auto& named : remotes_) {
    const Outcome failure = co_await pull(named.first, named.second);
    unvisited.erase(named.first);
    last_error = failure ? failure->what() : last_error;
  }
}

Task<> Upstream::find_remotes() {
  if (Clock::now() < next_listing_) {
    co_return;
  }
  next_listing_ = Clock::now() + std::clamp<std::chrono::milliseconds>(5 * entry_.every, 1s, 1min);
  if (!entry_.is_pattern()) {
    remotes_[entry_.region].info.reset();
    co_return;
  }
  const std::vector<RemoteDaemon::Info> all = co_await daemon_.list();
  std::map<std::string, Remote> matching;
  for (const RemoteDaemon::Info& info : all) {
    if ((info.flags & ZAP_REGION_VERSIONED) != 0 && matches_name(entry_.region, info.name)) {
      Remote& remote = matching[info.name] = std::move(remotes_[info.name]);
      remote.info = info;
    }
  }
  remotes_ = std::move(matching);
}

// Pulls one region, ends its feed's pull, and returns its failure.
Task<Outcome> Upstream::pull(const std::string& name, Remote& remote) {
  Reading reading;
  const bool was_open = remote.handle != nullptr;
  Outcome failure = co_await outcome_of(read(name, remote, reading));
  if (failure && was_open &&
      (failure->status() == ZAP_ERR_REMOTE_MAP || failure->status() == ZAP_ERR_FLUSH)) {
    remote = {};  // the other daemon has been restarted, or the region made anew
    failure = co_await outcome_of(read(name, remote, reading));
  }
  check_running();
  if (failure && !is_of_one_region(*failure)) {
    throw Failure(*failure);
  }
  if (failure) {
    remote.handle.reset();
    remote.taken.reset();
  } else if (reading.value) {
    failure = co_await outcome_of(keep(name, reading));
    remote.taken = failure ? std::nullopt : std::optional(reading.version);
  }
  if (const auto found = feeds_.find(name); found != feeds_.end()) {
    Feed& feed = *found->second;
    feed.versions().set_route(std::move(reading.route));
    if (!failure && feed.has(reading.version)) {
      feed.note_mirrored({reading.version.generation, reading.series});
    }
    feed.end(failure ? failure : staleness(feed, reading.version));
  }
  co_return failure;
}

Task<> Upstream::read(const std::string& name, Remote& remote, Reading& reading) {
  if (remote.info) {
    trace_route(name, *remote.info, reading);
  }
  if (!remote.handle) {
    remote.handle = co_await daemon_.open(name);
    remote.info.reset();
  }
  if ((zap_region_flags(remote.handle.get()) & ZAP_REGION_VERSIONED) == 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not versioned at its source", name);
  }
  // From this call on, the handle fails if the source numbers its versions anew.
  reading.version = co_await RemoteDaemon::peek(remote.handle);
  if (!remote.info) {
    const RemoteDaemon::Info info = co_await daemon_.stat(name);
    remote.info = info;
    trace_route(name, info, reading);
  }
  reading.series = remote.info ? remote.info->series : 0;
  if (!remote.taken || !remote.taken->is_same_as(reading.version)) {
    RemoteDaemon::Value value = co_await RemoteDaemon::load(
        remote.handle, reading.version.length, context_.catalog.usage().limits().memory);
    reading.version = value.version;
    reading.value = std::move(value.bytes);
  }
  reading.size = std::max(zap_region_size(remote.handle.get()), reading.version.length);
}

// Gives the reading its route, and throws Failure if that leads back here. A pattern would make new
// names for ever, so for a pattern any region that this daemon has passed on closes a cycle.
void Upstream::trace_route(const std::string& name, const RemoteDaemon::Info& info,
                           Reading& reading) const {
  constexpr std::size_t kLongestRoute = 64;
  const std::string name_here = entry_.name_here(name);
  std::string chain = fmt::format("'{}' here", name_here);
  reading.route.clear();
  for (const region::Hop& hop :
       std::span(info.route).first(std::min(info.route.size(), kLongestRoute))) {
    const bool is_source = reading.route.empty();
    reading.route.push_back(
        {hop.daemon, hop.region, is_source ? entry_.from.front() : hop.address});
    chain += fmt::format(" from '{}' at {}", hop.region, reading.route.back().address);
    if (hop.daemon == context_.catalog.epoch() &&
        (hop.region == name_here || (entry_.is_pattern() && !is_source))) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION,
                    "the collectors form a cycle, which would take {}, and that is this daemon",
                    chain);
    }
  }
}

// Commits a value that was loaded, unless the mirror has it or a newer one.
Task<> Upstream::keep(const std::string& name, const Reading& reading) {
  co_await provide_feed(name, reading.size);
  const Feed& feed = *feeds_.at(name);
  const RegionPtr region = feed.region();  // the feed may be destroyed during the commit
  const region::Version& version = reading.version;
  // The same value may come under a new number, which only a persistent region has cause to refuse.
  const bool has_it =
      feed.has(version) &&
      (region->persists() || feed.versions().version().generation == version.generation);
  if (version.generation != 0 && !has_it && !feed.is_ahead_of(version, reading.series)) {
    context_.counts.bytes += version.length;
    const VersionedBacking::Commit commit{version, true, {version.generation, reading.series}};
    co_await feed.versions().put(bytes_at(reading.value.get(), version.length), commit);
  }
}

Task<> Upstream::provide_feed(const std::string& name, std::uint64_t size) {
  const Feed* own = feeds_.contains(name) ? feeds_.at(name).get() : nullptr;
  const std::string name_here = entry_.name_here(name);
  const RegionPtr region = co_await provision(context_, name_here, size, &entry_, own);
  check_running();
  if (own == nullptr) {
    Source source{Source::Kind::kMirror, fmt::format("'{}' at {}", name, entry_.from.front())};
    auto feed = std::make_unique<Feed>(context_, region, std::move(source), entry_.every,
                                       [this] { start_round(); });
    feeds_.emplace(name, std::move(feed));
  }
}

}  // namespace libzap::daemon
