#include "daemon/collect/mirror.hpp"

#include <algorithm>

#include "daemon/collect/provision.hpp"

namespace libzap::daemon {
namespace {

// Any other failure would hit every region of the source, each after its own timeout.
bool is_of_one_region(const Failure& failure) {
  return failure.status() >= ZAP_ERR_LOCAL_LEN && failure.status() <= ZAP_ERR_REMOTE_OPERATION;
}

// Whether the other daemon has been restarted, or its region has been made anew or has grown.
bool calls_for_new_handle(const Failure& failure) {
  return failure.status() == ZAP_ERR_REMOTE_MAP || failure.status() == ZAP_ERR_FLUSH ||
         failure.status() == ZAP_ERR_LOCAL_LEN;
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

Mirror::Mirror(CollectContext& context, const Collection& entry, Uplink& uplink, std::string name,
               std::function<void()> wake)
    : context_(context),
      entry_(entry),
      uplink_(uplink),
      name_(std::move(name)),
      wake_(std::move(wake)) {}

void Mirror::close_handle() {
  handle_.reset();
  taken_.reset();
}

void Mirror::stop(const std::string& cause) {
  if (const std::unique_ptr<Feed> feed = std::move(feed_)) {
    feed->stop(cause);
  }
}

Task<> Mirror::provide_feed(std::uint64_t size) {
  const std::string name_here = entry_.name_here(name_);
  const RegionPtr region =
      co_await provision(context_, name_here, size, &entry_, feed_.get(), std::string());
  uplink_.check();
  if (!feed_) {
    Source source{Source::Kind::kMirror, fmt::format("'{}' at {}", name_, entry_.from.front())};
    Feed::Owner owner{wake_, [this](Time time) { return uplink_.has_got_on_since(time); }};
    feed_ =
        std::make_unique<Feed>(context_, region, std::move(source), entry_.every, std::move(owner));
  }
}

Task<Mirror::Result> Mirror::pull() {
  Reading reading;
  Result result;
  if (feed_) {
    feed_->begin_reading();
  }
  const bool was_open = handle_ != nullptr;
  Outcome failure = co_await outcome_of(visit(reading));
  if (failure && is_removal(*failure, reading)) {
    result.was_removed = true;
    co_await remove_region();
  }
  if (failure && was_open && calls_for_new_handle(*failure)) {
    close_handle();
    info_.reset();
    failure = co_await outcome_of(visit(reading));
  }
  if (failure && !is_of_one_region(*failure) && !(is_in_cluster_ && entry_.is_pattern())) {
    uplink_.note_failure(*failure);
  }
  result.failure = failure ? failure : reading.refusal;
  if (result.failure && uplink_.failure()) {
    result.failure = uplink_.failure();
  } else if (failure) {
    close_handle();
    result.is_missing = true;
  }
  end_pull(result.failure, reading);
  co_return result;
}

void Mirror::end_pull(const Outcome& failure, Reading& reading) {
  if (!feed_) {
    return;
  }
  if (!uplink_.failure()) {
    feed_->versions().set_route(std::move(reading.route));
  }
  if (!failure && feed_->has(reading.version)) {
    feed_->note_mirrored({reading.version.generation, reading.series});
    feed_->versions().set_clock_offset(reading.clock_offset_ms);
  }
  feed_->end(failure ? failure : staleness(*feed_, reading.version));
}

// Throws the failures of the source. One of this daemon goes to the reading.
Task<> Mirror::visit(Reading& reading) {
  Semaphore::Guard turn = co_await uplink_.small_turns.acquire();
  co_await look(reading);
  if (taken_ && taken_->is_same_as(reading.version)) {
    co_return;
  }
  taken_.reset();
  reading.refusal = co_await uplink_.work(make_room(reading));
  if (!reading.refusal && wants(reading)) {
    if (reading.version.length <= Feed::kLongestSmall) {
      co_await take(reading);
    } else {
      turn.reset();
      turn = co_await uplink_.large_turns.acquire();
      throw_if(co_await uplink_.work(take(reading)));
    }
  }
  if (!reading.refusal) {
    taken_ = reading.version;
  }
}

Task<> Mirror::look(Reading& reading) {
  uplink_.check();
  reading.daemon = uplink_.daemon.epoch();
  is_in_cluster_ = info_ ? info_->is_in_cluster : is_in_cluster_;
  if (info_ && info_->route.empty() && is_in_cluster_) {  // its member is away
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}", info_->stale_cause);
  }
  if (info_) {
    trace_route(*info_, reading);
  }
  if (!handle_) {
    handle_ = co_await uplink_.daemon.open(name_);
    info_.reset();
  }
  if ((zap_region_flags(handle_.get()) & ZAP_REGION_VERSIONED) == 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not versioned at its source", name_);
  }
  // From this call on, the handle fails if the source numbers its versions anew.
  reading.version = co_await RemoteDaemon::peek(handle_);
  uplink_.check();
  uplink_.note_answer();
  seen_in_ = reading.daemon == uplink_.daemon.epoch() ? reading.daemon : 0;
  if (!info_) {
    const RemoteDaemon::Info info = co_await uplink_.daemon.stat(name_);
    info_ = info;
    trace_route(info, reading);
  }
  if (info_ && !info_->route.empty() && info_->route.front().daemon != seen_in_) {
    seen_in_ = 0;  // it is on another member of a cluster, whose restart would look like a removal
  }
  reading.series = info_ ? info_->series : 0;
  reading.clock_offset_ms = info_ ? info_->clock_offset_ms : 0;
}

// Gives the reading its route, and throws Failure if that leads back here. A pattern would make new
// names for ever, so for a pattern any region that this daemon has passed on closes a cycle.
void Mirror::trace_route(const RemoteDaemon::Info& info, Reading& reading) const {
  constexpr std::size_t kLongestRoute = 64;
  const std::string name_here = entry_.name_here(name_);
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

// The region has its route before others can see it, so that they can recognise a cycle.
Task<> Mirror::make_room(const Reading& reading) {
  uplink_.check();
  co_await provide_feed(std::max(zap_region_size(handle_.get()), reading.version.length));
  feed_->versions().set_route(reading.route);
  feed_->begin();
}

// The same value may come under a new number, which only a persistent region has cause to refuse.
bool Mirror::wants(const Reading& reading) const {
  uplink_.check();
  const region::Version& version = reading.version;
  const bool has_it =
      feed_->has(version) &&
      (feed_->region()->persists() || feed_->versions().version().generation == version.generation);
  return version.generation != 0 && !has_it && !feed_->is_ahead_of(version, reading.series);
}

// Reads what has changed straight into a draft, and commits that. The version may be a later one.
Task<> Mirror::take(Reading& reading) {
  uplink_.check();
  const RegionPtr region = feed_->region();  // the feed may be destroyed meanwhile
  VersionedBacking& versions = feed_->versions();
  VersionedBacking::Claim draft;
  const auto end_draft = [&](VersionedBacking* backing) {
    attempt([&] { backing->release(draft.token); },
            [](zap_err_t status, const char* /*cause*/) { return status; });
  };
  const std::unique_ptr<VersionedBacking, decltype(end_draft)> drafting(&versions, end_draft);
  reading.refusal = co_await uplink_.work(begin_draft(versions, draft));
  if (reading.refusal || !copy_) {
    co_return;
  }
  copied_ = {};
  const RegionCopy& copy = *copy_;
  const std::uint64_t moved_before = copy.moved_bytes();
  reading.version = co_await RemoteDaemon::refresh(handle_, copy.get());
  context_.counts.bytes += copy.moved_bytes() - moved_before;
  if (wants(reading)) {
    VersionedBacking::Commit commit{reading.version,
                                    {},
                                    true,
                                    {reading.version.generation, reading.series},
                                    reading.clock_offset_ms};
    for (const Range& range : copy.changes()) {
      commit.written.add_bytes(range.offset, range.len);
    }
    reading.refusal = co_await uplink_.work(versions.commit(draft.token, commit));
    copied_ = reading.refusal ? region::Version() : reading.version;
  }
}

Task<> Mirror::begin_draft(VersionedBacking& versions, VersionedBacking::Claim& draft) {
  const VersionedBacking::DraftRequest request{[this] { return !uplink_.failure(); }};
  draft = co_await versions.draft(request);
  const std::span<std::byte> room = std::as_writable_bytes(draft.slot->room());
  if (copy_ && copied_.generation != 0 && copied_.is_same_as(versions.version())) {
    copy_->move_to(room);
  } else {
    copy_.emplace(
        room, versions.has_content() ? RegionCopy::Content::kFilled : RegionCopy::Content::kBlank);
  }
}

// A region that is missing after a restart of its daemon has been lost, and its mirror stays. So
// does a region that was here before the mirror, as a declared one is.
bool Mirror::is_removal(const Failure& failure, const Reading& reading) const {
  return failure.status() == ZAP_ERR_REMOTE_MAP && seen_in_ != 0 && seen_in_ == reading.daemon &&
         seen_in_ == uplink_.daemon.epoch() && feed_ && feed_->region()->feed_owner() != nullptr;
}

Task<> Mirror::remove_region() {
  const RegionPtr region = feed_->region();
  stop("its source has removed it");
  copy_.reset();
  seen_in_ = 0;
  co_await context_.catalog.remove(region);
  log::info("removed '{}', because it has been removed at its source", region->name());
}

}  // namespace libzap::daemon
