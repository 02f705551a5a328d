#include "daemon/collect/producer.hpp"

#include "cli/program.hpp"

namespace libzap::daemon {
namespace {

using region::ControlBlock;

char* place_in(zap_map_t map, std::size_t offset) {
  return pointer_to<char>(address_of(zap_map_addr(map)) + offset);
}

}  // namespace

Producer::Producer(const Feed::Means& means, const Store::RegionPtr& region, Call& offer,
                   const region::PublishRequest& terms)
    : registrar_(means.registrar),
      peer_(offer.peer),
      desk_(std::move(offer.maps[0])),
      buffer_(std::move(offer.maps[1])),
      feed_(means, region, peer_->text(), std::chrono::milliseconds(terms.every_ms),
            [this] { pull(); }),
      ticker_(means.loop, terms,
              [this](const Ticker::Tick& tick) {
                feed_.on_tick(tick);
                pull();
              }),
      pause_timer_(means.loop, [this] { look(); }) {
  zap_map_t map = nullptr;
  cli::check(zap_map(&map, seen_.data(), seen_.size(), ZAP_ACCESS_NONE));
  seen_map_.reset(map);
}

void Producer::submit(const std::function<zap_err_t(void*)>& start, const Done& then) {
  auto completion =
      std::make_unique<Completion>([self = shared_from_this(), then](const Outcome& failure) {
        self->filling_ = false;
        self->answered_ = failure ? self->answered_ : Clock::now();
        then(failure);
      });
  if (const zap_err_t status = start(completion.get()); status == ZAP_ERR_OK) {
    std::ignore = completion.release();
  } else {
    (*completion)(Failure(status, "{}", zap_last_error()));
  }
}

void Producer::pull() {
  if (feed_.is_stopped()) {
    return;
  }
  again_ = !feed_.begin();
  if (!again_) {
    found_.reset();
    asked_ = false;
    pause_ = {};
    look();
  }
}

void Producer::end(const Outcome& failure) {
  const auto self = shared_from_this();
  const bool again = std::exchange(again_, false) && !failure;
  feed_.end(failure);
  if (again) {
    pull();
  }
}

void Producer::look() {
  if (feed_.is_stopped()) {
    return;
  }
  submit(
      [this](void* context) {
        return zap_read(peer_->ep.get(), desk_.get(), place_in(desk_.get(), 0), seen_map_.get(),
                        place_in(seen_map_.get(), 0), ControlBlock::kAskedAt, context);
      },
      [this](const Outcome& failure) { failure ? end(failure) : on_desk(); });
}

void Producer::on_desk() {
  const auto live = Version::unpack(&seen_[ControlBlock::kLiveAt]);
  const auto copied = Version::unpack(&seen_[ControlBlock::kCopiedAt]);
  if (live && !found_) {
    found_ = live->generation;
  }
  if (copied && found_ && copied->generation > *found_) {
    fetch(*copied, desk_.get(), ControlBlock::kCopyAt);
  } else if (!live || (live->flags & Version::kUpdating) != 0) {
    try_again("its producer is in the middle of an update");
  } else if (live->generation == 0) {
    end(Failure(ZAP_ERR_REMOTE_OPERATION, "its producer has committed nothing yet"));
  } else {
    fetch(*live, buffer_.get(), 0);
  }
}

void Producer::fetch(const Version& version, zap_map_t from, std::size_t offset) {
  if (feed_.is_stopped() || feed_.has(version)) {
    end({});
    return;
  }
  const auto self = shared_from_this();
  const auto granted = [=, this](const Outcome& refusal, const Versions::Claim& claim) {
    refusal ? self->end(refusal) : register_and_fill(claim, version, from, offset);
  };
  feed_.region()->versions->queue({granted, [self] { return !self->feed_.is_stopped(); }});
}

void Producer::register_and_fill(const Versions::Claim& claim, const Version& version,
                                 zap_map_t from, std::size_t offset) {
  zap_map_t into = claim.slot->map(cli::kReadWrite);
  if (!Registrar::is_needed(*peer_, into)) {
    fill(claim, version, from, offset);
    return;
  }
  filling_ = true;
  registrar_.run(peer_, into, ZAP_USE_READ_INTO,
                 [=, this, self = shared_from_this()](const Outcome& failure) {
                   filling_ = false;
                   Versions& versions = *feed_.region()->versions;
                   if (failure || feed_.is_stopped()) {
                     versions.release(claim.token);
                     end(failure);
                   } else if (versions.is_claimed(claim.token)) {
                     fill(claim, version, from, offset);
                   } else {
                     try_again("its memory has moved");
                   }
                 });
}

void Producer::fill(const Versions::Claim& claim, const Version& version, zap_map_t from,
                    std::size_t offset) {
  const auto committed = [self = shared_from_this()](const Outcome& failure) {
    if (failure && failure->status() == ZAP_ERR_LAPSED) {
      self->try_again("its producer changes it faster than it can be read");
    } else {
      self->end(failure);
    }
  };
  const auto arrived = [=, this](const Outcome& failure) {
    if (failure || feed_.is_stopped()) {
      feed_.region()->versions->release(claim.token);
      end(failure);
    } else {
      feed_.commit(claim.token, version, committed);
    }
  };
  filling_ = true;
  zap_map_t into = claim.slot->map(cli::kReadWrite);
  submit(
      [&](void* context) {
        return zap_read(peer_->ep.get(), from, place_in(from, offset), into, place_in(into, 0),
                        version.length, context);
      },
      arrived);
}

// A producer that is seldom at rest is asked, once for each pull, to leave a copy.
void Producer::try_again(const char* cause) {
  using namespace std::chrono_literals;
  feed_.note_delay(cause);
  const auto longest = std::min(ticker_.period() > 0ms ? ticker_.period() : 1s, 250ms);
  pause_ = std::min(2 * pause_ + 1ms, longest);
  if (!found_ || std::exchange(asked_, true)) {
    pause_timer_.start(pause_);
    return;
  }
  const std::uint64_t ticket = region::random_id();
  copy_to(&seen_[ControlBlock::kAskedAt], bytes_at(&ticket, sizeof ticket));
  submit(
      [this](void* context) {
        return zap_write(peer_->ep.get(), seen_map_.get(), &seen_[ControlBlock::kAskedAt],
                         desk_.get(), place_in(desk_.get(), ControlBlock::kAskedAt), sizeof ticket,
                         context);
      },
      [this](const Outcome& failure) { failure ? end(failure) : pause_timer_.start(pause_); });
}

}  // namespace libzap::daemon
