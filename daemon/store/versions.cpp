// Holds, turns and commits.
#include "daemon/store/versions.hpp"

#include <algorithm>

namespace libzap::daemon {

void Versions::show() {
  if (head_) {
    version_.pack(head_->bytes().data());
  }
}

void Versions::set_stale(bool stale) {
  if (std::exchange(version_.flags, stale ? Version::kStale : 0) != version_.flags) {
    show();
  }
}

Versions::Claim Versions::hold() {
  const std::uint64_t token = region::random_id();
  return {token, claims_[token] = current_};
}

void Versions::queue(Turn turn) {
  turns_.push_back(std::move(turn));
  advance();
}

std::uint64_t Versions::writer_of(std::uint64_t slot) const {
  return lease_ && claims_.at(lease_->token)->id() == slot ? lease_->token : 0;
}

void Versions::renew() {
  if (lease_) {
    lease_->renewed = Clock::now();
  }
}

void Versions::release(std::uint64_t token) {
  if (lease_ && lease_->token == token) {
    end_lease(lease_->of_peer);
  }
  claims_.erase(token);
  tidy(false);
  advance();
}

void Versions::end_lease(bool retiring) {
  if (const auto ended = std::exchange(lease_, std::nullopt)) {
    const Slot slot = claims_.extract(ended->token).mapped();
    if (retiring) {
      retire(slot);
    }
  }
}

void Versions::advance() {
  const auto self = shared_from_this();
  while (!turns_.empty() && !paused_) {
    if (const Turn& next = turns_.front(); next.is_wanted && !next.is_wanted()) {
      turns_.pop_front();
    } else if (lease_ && lease_->length && Clock::now() >= lease_->renewed + *lease_->length) {
      log::warn("a writer of '{}' has stalled, and has lost its turn", name_);
      end_lease(true);
    } else if (lease_) {
      if (lease_->length) {
        advance_timer_.start_at(lease_->renewed + *lease_->length);
      }
      return;
    } else if (!serve(turns_.front())) {
      return;
    }
  }
}

// Answers the first turn, or returns false and sees to a later try.
bool Versions::serve(Turn& turn) {
  constexpr std::chrono::milliseconds kOwnPatience{1000};
  Outcome refusal;
  Claim claim;
  if (closed_) {
    refusal = Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been removed", name_);
  } else if (turn.expected.generation != region::kAny && !turn.expected.is_at(version_)) {
    const bool reused = turn.expected.generation == version_.generation;
    refusal =
        Failure(ZAP_ERR_CONFLICT, "'{}' is at generation {}, {} {}", name_, version_.generation,
                reused ? "but a crash has lost the earlier" : "not", turn.expected.generation);
  } else if (const Slot slot = spare()) {
    claim = {region::random_id(), slot};
    claims_[claim.token] = slot;
    lease_ = Lease{claim.token, turn.lease, turn.lease.has_value()};
  } else {
    refusal = coming_ == 0 ? outcome_of([this] { add_slot(); }) : std::nullopt;
    if (!refusal) {
      return false;
    }
    if (const auto deadline = turn.came + turn.lease.value_or(kOwnPatience);
        !claims_.empty() && Clock::now() < deadline) {
      advance_timer_.start_at(deadline);  // a reader may let go first
      return false;
    }
  }
  const auto granted = std::move(turn.granted);
  turns_.pop_front();
  granted(refusal, claim);
  return true;
}

void Versions::commit(std::uint64_t token, const Version& proposed, bool check, const Done& done,
                      const Generations::Number& at_source) {
  if (!lease_ || lease_->token != token || (lease_->of_peer && !lease_->length)) {
    done(region::lapsed(name_));
    return;
  }
  const Slot slot = claims_.at(token);
  if (proposed.length > slot->bytes().size()) {
    release(token);
    done(region::too_long(name_, proposed.length, slot->bytes().size()));
    return;
  }
  lease_->length.reset();
  const auto made = std::make_shared<Version>(proposed);
  const auto sum_up = [slot, made] {
    made->checksum = region::checksum_of_value(slot->bytes().first(made->length));
  };
  const auto finish = [self = shared_from_this(), token, made, check, done, at_source,
                       promised = proposed.checksum](const Outcome& failure) {
    if (failure || !self->is_claimed(token) || (check && made->checksum != promised)) {
      self->release(token);
      done(failure ? failure : region::lapsed(self->name_));
      return;
    }
    self->number(token, *made, at_source, done);
  };
  proposed.length <= kLongestHere ? finish(outcome_of(sum_up)) : means_.workers.run(sum_up, finish);
}

// The last step of a commit. It goes round again if the number had to be reserved first.
void Versions::number(std::uint64_t token, const Version& version,
                      const Generations::Number& at_source, const Done& done) {
  const Generations::Number chosen = generations_.choose(at_source);
  const auto reservation = generations_.reservation_for(chosen);
  if (!reservation) {
    adopt(token, version, chosen);
    done({});
    watchers_.finish({});
    advance();
    return;
  }
  const auto go_on = [=, this, self = shared_from_this(),
                      made = *reservation](const Outcome& failure) {
    if (failure) {
      release(token);
      done(Failure(ZAP_ERR_REMOTE_OPERATION,
                   "nothing was committed to '{}', as its generation cannot be reserved: {}", name_,
                   failure->what()));
      return;
    }
    generations_.note(made);
    if (is_claimed(token)) {
      number(token, version, at_source, done);
    } else {
      done(region::lapsed(name_));
    }
  };
  means_.workers.run(
      [folder = folder_, name = name_, wanted = *reservation] { folder->reserve(name, wanted); },
      go_on);
}

void Versions::put(Bytes value, const Version& proposed, std::uint64_t series, const Done& done) {
  const auto write = [=, self = shared_from_this()](const Outcome& refusal, const Claim& claim) {
    const auto copy = [value, slot = claim.slot] {
      copy_to(slot->bytes().data(), value.first(std::min(value.size(), slot->bytes().size())));
    };
    const auto finish = [=](const Outcome& /*copied*/) {
      self->commit(claim.token, proposed, true, done, {proposed.generation, series});
    };
    if (refusal) {
      done(refusal);
    } else {
      value.size() <= kLongestHere ? finish(outcome_of(copy))
                                   : self->means_.workers.run(copy, finish);
    }
  };
  queue({write});
}

void Versions::adopt(std::uint64_t token, const Version& version,
                     const Generations::Number& chosen) {
  const std::uint64_t branch = generations_.use(chosen);
  current_ = claims_.extract(token).mapped();
  lease_.reset();
  version_ = {chosen.generation,
              version.length,
              version.checksum,
              version.time_ms,
              version.flags & Version::kStale,
              current_->id(),
              branch};
  show();
  tidy(false);
}

}  // namespace libzap::daemon
