#include "daemon/collect/producer.hpp"

#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using region::ControlBlock;

constexpr const char* kOvertaken = "its producer changes it faster than it can be read";

}  // namespace

Producer::Producer(CollectContext& context, const RegionPtr& region, PeerPtr peer, Maps maps,
                   const region::PublishRequest& request)
    : context_(context),
      peer_(std::move(peer)),
      maps_(std::move(maps)),
      seen_(ControlBlock::kLiveListAt + region::shared_list_size(maps_.buffer.size())),
      feed_(context, region, {Source::Kind::kProducer, peer_->text()},
            std::chrono::milliseconds(request.every_ms),
            {[this] { pull(); }, [this](Time /*time*/) { return working_; }}),
      ticker_(context.scheduler.loop(), request,
              [this](const Ticker::Tick& tick) {
                if (!feed_.is_stopped()) {
                  feed_.on_tick(tick);
                  pull();
                }
              }),
      clock_offset_ms_(region::unix_ms() - request.clock_ms) {}

void Producer::pull() {
  pull_due_ = true;
  if (!running_) {
    context_.scheduler.spawn(run_pulls(shared_from_this()));
  }
}

Task<> Producer::run_pulls(std::shared_ptr<Producer> self) {
  const auto mark_idle = [](Producer* producer) { producer->running_ = false; };
  const std::unique_ptr<Producer, void (*)(Producer*)> running(self.get(), mark_idle);
  self->running_ = true;
  while (std::exchange(self->pull_due_, false) && !self->feed_.is_stopped()) {
    self->feed_.begin_reading();
    const std::uint64_t began_ms = region::unix_ms();
    const Outcome failure = co_await outcome_of(self->pull_once());
    self->up_to_date_ms_ = failure ? self->up_to_date_ms_ : began_ms;
    self->pull_due_ = self->pull_due_ && !failure;
    self->feed_.end(failure);
  }
}

// A producer that is seldom at rest is asked, once for each pull, to leave a copy.
Task<> Producer::pull_once() {
  const auto longest_pause = std::min(ticker_.period() > 0ms ? ticker_.period() : 1s, 250ms);
  std::optional<std::uint64_t> first_seen;
  bool asked = false;
  for (auto pause = 1ms; !feed_.is_stopped(); pause = std::min(2 * pause + 1ms, longest_pause)) {
    const RetryReason delay = co_await try_once(first_seen);
    if (delay == nullptr || feed_.is_stopped()) {
      break;
    }
    feed_.note_delay(delay);
    if (first_seen && !std::exchange(asked, true)) {
      co_await ask_for_copy();
    }
    co_await sleep_for(pause);
  }
}

// `first_seen` is the generation that was the newest when the pull began. Only a later copy will
// do.
Task<Producer::RetryReason> Producer::try_once(std::optional<std::uint64_t>& first_seen) {
  co_await read_control_block(0, 0, ControlBlock::kAskedAt);
  const auto live = Version::unpack(&seen_[ControlBlock::kLiveAt]);
  const auto copied = Version::unpack(&seen_[ControlBlock::kCopiedAt]);
  if (live && !first_seen) {
    first_seen = live->generation;
  }
  if (copied && first_seen && copied->generation > *first_seen) {
    const ControlBlock layout(maps_.buffer.size());
    const Place copy{maps_.control_block.get(), layout.copy_at, layout.copied_list_at};
    co_return co_await fetch(*copied, copy);
  }
  if (!live || (live->flags & Version::kUpdating) != 0) {
    co_return "its producer is in the middle of an update";
  }
  if (live->generation == 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "its producer has committed nothing yet");
  }
  const Place buffer{maps_.buffer.get(), 0, ControlBlock::kLiveListAt};
  co_return co_await fetch(*live, buffer);
}

// It is empty for a value that needs no list.
std::span<const region::Hash> Producer::seen_list(const Version& version) const {
  return {reinterpret_cast<const region::Hash*>(seen_.data() + ControlBlock::kLiveListAt),
          region::shared_list_size(version.length) / sizeof(region::Hash)};
}

Task<Producer::RetryReason> Producer::fetch(const Version& version, Place place) {
  if (feed_.is_stopped() || feed_.has(version)) {
    co_return nullptr;
  }
  if (version.length > maps_.buffer.size()) {
    throw Failure(ZAP_ERR_REMOTE_LEN, "its producer has committed more than its buffer holds");
  }
  const auto end_work = [](Producer* self) { self->filling_ = self->working_ = false; };
  const std::unique_ptr<Producer, void (*)(Producer*)> working(this, end_work);
  working_ = version.length > Feed::kLongestSmall;
  if (const auto list = seen_list(version); !list.empty()) {
    co_await read_control_block(place.list_at, ControlBlock::kLiveListAt, list.size_bytes());
    if (region::checksum_of(list) != version.checksum) {
      co_return kOvertaken;
    }
  }
  co_return co_await fill_and_commit(version, place);
}

// The producer's clock may have been set since it published. A new version is at least from after
// the last pull, and not from the future.
std::uint64_t Producer::clock_offset_for(const Version& version) {
  const std::uint64_t here = version.time_ms + clock_offset_ms_;
  clock_offset_ms_ = std::min(std::max(here, up_to_date_ms_), region::unix_ms()) - version.time_ms;
  return clock_offset_ms_;
}

// Reads what has changed straight into a draft, and commits that if it matches the checksum.
Task<Producer::RetryReason> Producer::fill_and_commit(const Version& version, Place place) {
  VersionedBacking& versions = feed_.versions();
  const VersionedBacking::DraftRequest request{.is_wanted = [this] { return !feed_.is_stopped(); },
                                               .lazy = true};
  const VersionedBacking::Claim claim = co_await versions.draft(request);
  try {
    VersionedBacking::Commit commit{
        .version = version, .check_checksum = true, .clock_offset_ms = clock_offset_for(version)};
    const std::vector<BlockRun> runs =
        plan_fetch(seen_list(version), versions, *claim.slot, commit);
    const bool filled = co_await fill(claim, place, runs);
    if (!filled) {
      versions.release(claim.token);
      co_return "its memory has moved";
    }
    co_await versions.commit(claim.token, commit);
    co_return nullptr;
  } catch (const std::exception&) {
    versions.release(claim.token);
    if (current_failure().status() != ZAP_ERR_LAPSED) {
      throw;
    }
    co_return kOvertaken;
  }
}

// Returns false if the draft was taken back meanwhile.
Task<bool> Producer::fill(const VersionedBacking::Claim& claim, Place place,
                          const std::vector<BlockRun>& runs) {
  const auto has_draft = [&] {
    return feed_.versions().is_claimed(claim.token) && !feed_.is_stopped();
  };
  const auto on_read = [this](std::size_t length) {
    answered_ = Clock::now();
    context_.counts.bytes += length;
  };
  const BlockFetch fetch{*peer_, place.map, place.value_at, *claim.slot, has_draft, on_read};
  filling_ = true;
  const Outcome failure = co_await outcome_of(fetch.run(context_.registrar, runs));
  filling_ = false;
  throw_if(failure);
  co_return has_draft();
}

Task<> Producer::read_control_block(std::size_t offset, std::size_t seen_at, std::size_t length) {
  zap_map_t from = maps_.control_block.get();
  const auto submit = [&](Completion* context) {
    return zap_read(peer_->ep.get(), from, place_in(from, offset), seen_map_.get(),
                    place_in(seen_map_.get(), seen_at), length, context);
  };
  co_await complete(submit);
  answered_ = Clock::now();
}

Task<> Producer::ask_for_copy() {
  const std::uint64_t ticket = region::random_id();
  unsigned char* word = &seen_[ControlBlock::kAskedAt];
  copy_to(word, bytes_at(&ticket, sizeof ticket));
  zap_map_t remote = maps_.control_block.get();
  const auto submit = [&](Completion* context) {
    return zap_write(peer_->ep.get(), seen_map_.get(), word, remote,
                     place_in(remote, ControlBlock::kAskedAt), sizeof ticket, context);
  };
  co_await complete(submit);
  answered_ = Clock::now();
}

}  // namespace libzap::daemon
