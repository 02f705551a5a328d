#include "daemon/collect/producer.hpp"

#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using region::ControlBlock;

char* place_in(zap_map_t map, std::size_t offset) {
  return pointer_to<char>(address_of(zap_map_addr(map)) + offset);
}

}  // namespace

Producer::Producer(CollectContext& context, const RegionPtr& region, PeerPtr peer, Maps maps,
                   const region::PublishRequest& request)
    : context_(context),
      peer_(std::move(peer)),
      maps_(std::move(maps)),
      feed_(context, region, {Source::Kind::kProducer, peer_->text()},
            std::chrono::milliseconds(request.every_ms), [this] { pull(); }),
      ticker_(context.scheduler.loop(), request, [this](const Ticker::Tick& tick) {
        if (!feed_.is_stopped()) {
          feed_.on_tick(tick);
          pull();
        }
      }) {}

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
    self->feed_.begin();
    const Outcome failure = co_await outcome_of(self->pull_once());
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
  co_await read(maps_.control_block.get(), 0, seen_map_.get(), ControlBlock::kAskedAt);
  const auto live = Version::unpack(&seen_[ControlBlock::kLiveAt]);
  const auto copied = Version::unpack(&seen_[ControlBlock::kCopiedAt]);
  if (live && !first_seen) {
    first_seen = live->generation;
  }
  if (copied && first_seen && copied->generation > *first_seen) {
    co_return co_await fetch(*copied, maps_.control_block.get(), ControlBlock::kCopyAt);
  }
  if (!live || (live->flags & Version::kUpdating) != 0) {
    co_return "its producer is in the middle of an update";
  }
  if (live->generation == 0) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "its producer has committed nothing yet");
  }
  co_return co_await fetch(*live, maps_.buffer.get(), 0);
}

// Reads the value straight into a draft, and commits that if it matches the checksum.
Task<Producer::RetryReason> Producer::fetch(const Version& version, zap_map_t from,
                                            std::size_t offset) {
  if (feed_.is_stopped() || feed_.has(version)) {
    co_return nullptr;
  }
  VersionedBacking& versions = feed_.versions();
  const VersionedBacking::DraftRequest request{[this] { return !feed_.is_stopped(); }};
  const VersionedBacking::Claim claim = co_await versions.draft(request);
  try {
    const bool filled = co_await fill(claim, from, offset, version.length);
    if (!filled || feed_.is_stopped()) {
      versions.release(claim.token);
      co_return "its memory has moved";
    }
    context_.counts.bytes += version.length;
    const VersionedBacking::Commit commit{version, true};
    co_await versions.commit(claim.token, commit);
    co_return nullptr;
  } catch (const std::exception&) {
    filling_ = false;
    versions.release(claim.token);
    if (current_failure().status() != ZAP_ERR_LAPSED) {
      throw;
    }
    co_return "its producer changes it faster than it can be read";
  }
}

// Returns false if the draft was taken back before the read could start.
Task<bool> Producer::fill(const VersionedBacking::Claim& claim, zap_map_t from, std::size_t offset,
                          std::size_t length) {
  zap_map_t into = claim.slot->map(region::kReadWrite);
  filling_ = true;
  if (Registrar::is_needed(*peer_, into)) {
    co_await context_.registrar.register_map(*peer_, into, ZAP_USE_READ_INTO);
  }
  const bool claimed = feed_.versions().is_claimed(claim.token) && !feed_.is_stopped();
  if (claimed) {
    co_await read(from, offset, into, length);
  }
  filling_ = false;
  co_return claimed;
}

Task<> Producer::read(zap_map_t from, std::size_t offset, zap_map_t into, std::size_t length) {
  const auto submit = [&](Completion* context) {
    return zap_read(peer_->ep.get(), from, place_in(from, offset), into, place_in(into, 0), length,
                    context);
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
