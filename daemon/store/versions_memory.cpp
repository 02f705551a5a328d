// The slots of a versioned region, and what they count for.
#include <algorithm>

#include "daemon/store/versions.hpp"
#include "support/races.hpp"

namespace libzap::daemon {
namespace {

constexpr std::size_t kReservedSlots = 2;

Versions::Slot new_memory(std::size_t size, Segment::For purpose = Segment::For::kGrowth) {
  auto memory = std::make_shared<Segment>(size, purpose);
  expect_races(memory->bytes());
  return memory;
}

}  // namespace

Versions::Versions(const Means& means, std::string name, std::uint64_t size)
    : means_(means),
      name_(std::move(name)),
      size_(size),
      charge_(kReservedSlots * size),
      watchers_(means.loop),
      advance_timer_(means.loop, [this] { advance(); }),
      tidy_timer_(means.loop, [this] { tidy(true); }) {}

void Versions::allocate() {
  head_ = new_memory(Version::kPackedSize);
  while (slots_.size() < kReservedSlots) {
    slots_.push_back(new_memory(size_));
  }
  current_ = slots_.front();
  restore({}, [](MutableBytes /*slot*/) {});
}

void Versions::persist_in(const StateFolder& folder) {
  generations_.make_persistent(folder.reservation_of(name_));
  folder_ = &folder;
}

void Versions::restore(const Checkpoint& head, const std::function<void(MutableBytes)>& load) {
  load(current_->bytes());
  generations_.restore(head.version.generation, head.lineage);
  // A version without a branch is of a release that made no reservations.
  if (head.version.branch != 0 && generations_.is_unreserved()) {
    generations_.skip_far_ahead();
  }
  Version version = head.version;
  version.checksum = region::checksum_of_value(current_->bytes().first(version.length));
  version.slot = current_->id();
  version.flags = 0;
  version_ = version;
  show();
}

Versions::Slot Versions::slot(std::uint64_t id) const {
  const auto found = std::ranges::find(slots_, id, &Segment::id);
  return found == slots_.end() ? nullptr : *found;
}

bool Versions::is_free(const Slot& slot) const {
  return slot != current_ &&
         std::ranges::none_of(claims_, [&](const auto& claim) { return claim.second == slot; });
}

bool Versions::is_reusable(const Slot& slot) const {
  return slot->bytes().size() == size_ && !not_reused_.contains(slot->id());
}

void Versions::never_reuse(std::uint64_t token) {
  if (const auto found = claims_.find(token); found != claims_.end()) {
    not_reused_.insert(found->second->id());
  }
}

Versions::Slot Versions::spare() const {
  const auto found = std::ranges::find_if(
      slots_, [this](const Slot& slot) { return is_reusable(slot) && is_free(slot); });
  return found == slots_.end() ? nullptr : *found;
}

void Versions::recharge(std::uint64_t size, std::uint64_t coming) {
  std::uint64_t charge = coming;
  for (const Slot& slot : slots_) {
    charge += slot->bytes().size();
  }
  charge = std::max(charge, Usage::charge_for(size, true));
  means_.usage.change(name_, charge_, charge, means_.limits);
  charge_ = charge;
  size_ = size;
  coming_ = coming;
}

void Versions::resize(std::uint64_t size) {
  if (size != size_) {
    recharge(size, coming_);
    tidy(false);
  }
}

void Versions::add_slot() {
  constexpr std::size_t kMostSlots = 64;  // each takes a descriptor, however small it is
  if (slots_.size() >= kMostSlots) {
    throw Failure(ZAP_ERR_RESOURCE, "readers are holding {} versions of '{}'", kMostSlots, name_);
  }
  recharge(size_, size_);
  const auto made = std::make_shared<Slot>();
  const auto adopt_slot = [this, self = shared_from_this(), made](const Outcome& failure) {
    if (closed_) {
      return;
    }
    if (!failure) {
      slots_.push_back(*made);
    }
    recharge(size_, 0);
    if (failure && !turns_.empty()) {
      const auto granted = std::move(turns_.front().granted);
      turns_.pop_front();
      granted(failure, {});
    }
    advance();
    if (!failure) {
      tidy(false);
    }
  };
  means_.workers.run([made, size = size_] { *made = new_memory(size); }, adopt_slot);
}

// An unmap can wait for a peer. Whoever still has the memory in hand keeps it from being freed.
void Versions::discard(std::vector<Slot> memory, const Done& done) {
  const auto withdraw = [all = std::make_shared<std::vector<Slot>>(std::move(memory))] {
    for (const Slot& each : std::exchange(*all, {})) {
      each->withdraw();
    }
  };
  means_.workers.run(withdraw, done);
}

void Versions::retire(const Slot& slot) {
  std::erase(slots_, slot);
  not_reused_.erase(slot->id());
  recharge(size_, coming_);
  discard({slot}, [](const Outcome& /*outcome*/) {});
}

// Slots beyond the reserve stay for a while, as readers that needed them once will again.
void Versions::tidy(bool surplus_too) {
  constexpr std::chrono::seconds kGrace{10};
  if (paused_ || closed_) {
    return;
  }
  for (const Slot& slot : std::vector(slots_)) {
    const bool surplus = surplus_too && slots_.size() > kReservedSlots;
    if ((surplus || !is_reusable(slot)) && is_free(slot)) {
      retire(slot);
    }
  }
  if (slots_.size() > kReservedSlots && !tidy_timer_.is_running()) {
    tidy_timer_.start(kGrace);
  }
  if (slots_.size() < kReservedSlots && coming_ == 0) {
    outcome_of([this] { add_slot(); });  // the next writer would hear of a shortage
  }
}

void Versions::end_claims() {
  end_lease(true);
  claims_.clear();
}

void Versions::move(const Done& done) {
  paused_ = true;
  end_claims();
  const auto fresh = std::make_shared<std::pair<Slot, Slot>>();
  const auto copy = [fresh, from = current_, length = version_.length] {
    *fresh = {new_memory(Version::kPackedSize, Segment::For::kMove),
              new_memory(from->bytes().size(), Segment::For::kMove)};
    copy_to(fresh->second->bytes().data(), from->bytes().first(length));
  };
  means_.workers.run(copy, [this, self = shared_from_this(), fresh, done](const Outcome& failure) {
    std::vector<Slot> old;
    if (!failure) {
      old = std::exchange(slots_, {fresh->second});
      old.push_back(std::exchange(head_, fresh->first));
      not_reused_.clear();
      current_ = fresh->second;
      version_.slot = current_->id();
      show();
      recharge(size_, coming_);
    }
    // Until the old head is withdrawn, readers must find in it what is still current.
    discard(std::move(old), [this, self, done, failure](const Outcome& /*outcome*/) {
      paused_ = false;
      tidy(false);
      done(failure);
      advance();
    });
  });
}

void Versions::freeze() {
  paused_ = true;
  end_lease(true);
}

void Versions::close(const Done& done) {
  end_claims();
  closed_ = true;
  advance();
  watchers_.finish(Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been removed", name_));
  current_.reset();
  slots_.push_back(std::move(head_));
  discard(std::exchange(slots_, {}), done);
}

}  // namespace libzap::daemon
