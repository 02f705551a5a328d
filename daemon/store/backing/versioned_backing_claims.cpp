// The holds, drafts and commits of a VersionedBacking.
#include <algorithm>

#include "daemon/store/backing/versioned_backing.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;

bool VersionedBacking::is_in_use(const SlotPtr& slot) const {
  return slot == current_ ||
         std::ranges::any_of(claims_, [&](const auto& claim) { return claim.second.slot == slot; });
}

VersionedBacking::Claim VersionedBacking::hold(bool yields) {
  unpack();
  const std::uint64_t token = region::random_id();
  claims_[token] = {current_, kNever, yields};
  return {token, current_};
}

void VersionedBacking::release(std::uint64_t token) {
  if (lease_ && lease_->token == token) {
    end_lease();
  }
  claims_.erase(token);
  on_claims_changed();
}

void VersionedBacking::end_lease() {
  if (const auto ended = std::exchange(lease_, std::nullopt)) {
    const SlotPtr slot = claims_.extract(ended->token).mapped().slot;
    if (ended->length) {  // a peer has had the slot
      slots_.retire(slot);
    }
  }
}

// The daemon's own read into the draft may still be under way, so that slot too is retired.
void VersionedBacking::take_back_draft() {
  if (const auto ended = std::exchange(lease_, std::nullopt)) {
    slots_.retire(claims_.extract(ended->token).mapped().slot);
    changed_.notify_all();
  }
}

void VersionedBacking::end_claims() {
  take_back_draft();
  claims_.clear();
}

std::uint64_t VersionedBacking::writer_of(std::uint64_t slot) const {
  return lease_ && claims_.at(lease_->token).slot->id() == slot ? lease_->token : 0;
}

void VersionedBacking::renew() {
  if (lease_) {
    lease_->renewed = Clock::now();
  }
}

void VersionedBacking::orphan(std::uint64_t token, bool mapped) {
  constexpr auto kGrace = 500ms;  // in which a client that has only lost its connection is back
  if (const auto found = claims_.find(token); found != claims_.end()) {
    found->second.reclaimable_at = std::min(found->second.reclaimable_at, Clock::now() + kGrace);
    if (mapped) {
      found->second.slot->never_reuse();
    }
    changed_.notify_all();
  }
}

void VersionedBacking::adopt(std::uint64_t token) {
  if (const auto found = claims_.find(token); found != claims_.end()) {
    found->second.reclaimable_at = kNever;
    if (lease_ && lease_->token == token) {
      renew();
    }
  }
}

// Takes back the holds that yield, and those of orphans whose grace is over. Returns when the next
// grace ends. That time has passed if a hold was taken back now.
Time VersionedBacking::take_back_holds() {
  const Time now = Clock::now();
  Time first = kNever;
  std::erase_if(claims_, [&](const auto& claim) {
    const Time due = claim.second.yields ? now : claim.second.reclaimable_at;
    first = std::min(first, due);
    return due <= now;
  });
  if (first <= now) {
    on_claims_changed();
  }
  return first;
}

// When the draft may be taken from its writer, if another writer is waiting.
Time VersionedBacking::lease_expiry() const {
  if (!lease_ || !lease_->length || lease_->committing) {
    return kNever;
  }
  return std::min(lease_->renewed + *lease_->length, claims_.at(lease_->token).reclaimable_at);
}

void VersionedBacking::check_expected(const region::WaitRequest& expected) const {
  if (expected.generation != region::kAny && !expected.is_at(version_)) {
    const bool reused = expected.generation == version_.generation;
    throw Failure(ZAP_ERR_CONFLICT, "'{}' is at generation {}, {} {}", name_, version_.generation,
                  reused ? "but a crash has lost the earlier" : "not", expected.generation);
  }
}

Task<VersionedBacking::Claim> VersionedBacking::draft(const DraftRequest& request) {
  const Time give_up_at = Clock::now() + request.lease.value_or(1s);  // if memory is short
  changed_.notify_all();  // the writer at the front may no longer be wanted
  const AsyncMutex::Guard at_front = co_await writer_queue_.acquire();
  while (request.is_wanted()) {
    if (lease_ && lease_expiry() <= Clock::now()) {
      if (claims_.at(lease_->token).reclaimable_at == kNever) {
        log::warn("a writer of '{}' has stalled, and has lost its turn", name_);
      }
      end_lease();
    }
    Time look_again = lease_expiry();
    if (!lease_ && !paused_) {
      unpack();
      check_expected(request.expected);
      const Claim claim{region::random_id(), slots_.spare()};
      if (claim.slot) {
        const bool ready = co_await prepare(claim, request);
        if (ready) {
          co_return claim;
        }
        continue;
      }
      look_again = co_await make_room(give_up_at);
    }
    if (const Time now = Clock::now(); look_again > now) {
      co_await changed_.wait(std::min(look_again, now + 1min));
    }
  }
  throw Failure(ZAP_ERR_NOT_CONNECTED, "the writer of '{}' is no longer waiting", name_);
}

// Makes a spare slot the draft. Returns false if that was taken back meanwhile, or is not wanted.
// The slot is a peer's only from the end, so it need not be retired before.
Task<bool> VersionedBacking::prepare(const Claim& claim, const DraftRequest& request) {
  claims_[claim.token].slot = claim.slot;
  lease_ = Lease{claim.token, std::nullopt};
  try {
    const SlotPtr current = current_;
    const auto begin = [&] { claim.slot->begin_draft(*current, request.lazy); };
    co_await run_short_or_on_worker(claim.slot->most_work_to_begin(*current, request.lazy), begin);
  } catch (const std::exception&) {
    release(claim.token);
    throw;
  }
  if (!is_claimed(claim.token) || !request.is_wanted()) {
    release(claim.token);
    co_return false;
  }
  lease_ = Lease{claim.token, request.lease};
  co_return true;
}

// Tries to get a spare slot for a writer, and returns when to look for one again.
Task<Time> VersionedBacking::make_room(Time give_up_at) {
  if (slots_.is_growing()) {
    co_return kNever;
  }
  const Outcome shortage = co_await outcome_of(grow());
  if (!shortage || slots_.spare()) {
    co_return Clock::now();
  }
  if (const Time next_orphan = take_back_holds(); next_orphan != kNever) {
    co_return next_orphan;
  }
  if (claims_.empty() || Clock::now() >= give_up_at) {
    throw Failure(*shortage);
  }
  co_return give_up_at;  // a reader may let go first
}

// NOLINTBEGIN(misc-no-recursion): a growth that works goes on only after a suspension
Task<> VersionedBacking::grow() {
  const Outcome failure = co_await outcome_of(slots_.grow());
  changed_.notify_all();
  throw_if(failure);
  on_claims_changed();
}

// A failure is not reported here, as the next writer meets it too.
Task<> VersionedBacking::grow_in_background([[maybe_unused]] std::shared_ptr<Backing> owner,
                                            VersionedBacking& self) {
  co_await outcome_of(self.grow());
}

// Follows each change of the claims. Slots beyond the reserve stay for a while, as readers that
// needed them once will need them again.
void VersionedBacking::on_claims_changed() {
  constexpr auto kSurplusLife = 10s;
  changed_.notify_all();
  if (paused_ || !head_) {
    return;
  }
  slots_.retire_unusable();
  if (slots_.count() > SlotPool::kReserved && !surplus_timer_) {
    auto timer = std::make_unique<cli::MainLoop::Timer>(context_.scheduler.loop(), [this] {
      surplus_timer_.reset();
      if (!paused_ && !closed_) {
        slots_.retire_surplus();
        on_claims_changed();
      }
    });
    timer->start(kSurplusLife);
    surplus_timer_ = std::move(timer);
  }
  if (slots_.count() < SlotPool::kReserved && !slots_.is_growing()) {
    context_.scheduler.spawn(grow_in_background(shared_from_this(), *this));
  }
}
// NOLINTEND(misc-no-recursion)

Task<> VersionedBacking::run_short_or_on_worker(std::size_t bytes,
                                                std::function<void()> work) const {
  constexpr std::size_t kLongestHere = 128 * kKiB;
  if (bytes <= kLongestHere) {
    work();
  } else {
    co_await context_.workers.run(std::move(work));
  }
}

Task<> VersionedBacking::commit(std::uint64_t token, const Commit& commit) {
  try {
    if (!lease_ || lease_->token != token) {
      throw region::lapsed(name_);
    }
    const SlotPtr slot = claims_.at(token).slot;
    Version version = commit.version;
    if (version.length > slot->capacity()) {
      throw region::too_long(name_, version.length, slot->capacity());
    }
    lease_->committing = true;
    const auto end_draft = [&, current = current_] {
      version.checksum = slot->end_draft(*current, version.length, commit.written);
    };
    co_await run_short_or_on_worker(version.length, end_draft);
    if (commit.check_checksum && version.checksum != commit.version.checksum) {
      throw region::lapsed(name_);
    }
    const Generations::Number number = co_await reserve_number(token, commit);
    Generations next = generations_;
    if (commit.of_primary != nullptr) {
      next.follow(*commit.of_primary);
    } else {
      version.branch = next.use(number);
    }
    version.generation = number.generation;
    if (commit.confirm) {
      const Proposal proposal{slot, version, next.hand_over(), size()};
      co_await commit.confirm(proposal);
    }
    if (!is_claimed(token)) {
      throw region::lapsed(name_);
    }
    generations_ = std::move(next);
    make_current(token, version);
    clock_offset_ms_ = commit.clock_offset_ms;
  } catch (const std::exception&) {
    release(token);
    throw;
  }
}

// Returns a number for the draft that is safe to use at once.
Task<Generations::Number> VersionedBacking::reserve_number(std::uint64_t token,
                                                           const Commit& commit) {
  while (is_claimed(token)) {
    const Generations::Number number = commit.of_primary != nullptr
                                           ? Generations::Number{commit.version.generation}
                                           : generations_.choose(commit.at_source);
    const std::optional<Reservation> needed = generations_.reservation_for(number);
    if (!needed) {
      co_return number;
    }
    const Reservation wanted = *needed;
    const auto reserve = [&, folder = folder_, name = name_] {
      folder->save_reservation(name, wanted);
    };
    const Outcome failure = co_await outcome_of(context_.workers.run(reserve));
    if (failure) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION,
                    "nothing was committed to '{}', as its generation cannot be reserved: {}",
                    name_, failure->what());
    }
    if (is_claimed(token)) {  // or the region may have another name, and so another file
      generations_.note(wanted);
    }
  }
  throw region::lapsed(name_);
}

void VersionedBacking::make_current(std::uint64_t token, const Version& version) {
  current_ = claims_.extract(token).mapped().slot;
  lease_.reset();
  version_ = version;
  version_.flags &= Version::kStale;
  version_.slot = current_->id();
  write_head();
  committed_.notify_all();
  on_claims_changed();
}

}  // namespace libzap::daemon
