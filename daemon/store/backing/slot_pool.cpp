#include "daemon/store/backing/slot_pool.hpp"

#include <algorithm>

#include "support/races.hpp"

namespace libzap::daemon {

SlotPool::Slot SlotPool::new_segment(std::size_t size, Segment::For purpose) {
  auto segment = std::make_shared<Segment>(size, purpose);
  expect_races(segment->bytes());
  return segment;
}

// Whoever still has a segment in hand keeps it from being freed.
Task<> SlotPool::revoke_maps(Workers& workers, std::vector<Slot> segments) {
  const auto revoke_all = [&] {
    for (const Slot& segment : std::exchange(segments, {})) {
      segment->revoke_maps();
    }
  };
  co_await workers.run(revoke_all);
}

SlotPool::SlotPool(const BackingContext& context, const region::Spec& spec, InUse in_use)
    : context_(context),
      name_(spec.name),
      in_use_(std::move(in_use)),
      slot_size_(spec.size),
      charge_(least_charge(spec.size)) {}

SlotPool::Slot SlotPool::allocate() {
  while (slots_.size() < kReserved) {
    slots_.push_back(new_segment(slot_size_));
  }
  return slots_.front();
}

SlotPool::Slot SlotPool::find(std::uint64_t id) const {
  const auto found = std::ranges::find(slots_, id, &Segment::id);
  return found == slots_.end() ? nullptr : *found;
}

bool SlotPool::is_reusable(const Slot& slot) const {
  return slot->bytes().size() == slot_size_ && !not_reused_.contains(slot->id());
}

SlotPool::Slot SlotPool::spare() const {
  const auto found = std::ranges::find_if(
      slots_, [this](const Slot& slot) { return is_reusable(slot) && !in_use_(slot); });
  return found == slots_.end() ? nullptr : *found;
}

void SlotPool::recharge(std::uint64_t slot_size, std::uint64_t coming) {
  std::uint64_t charge = coming;
  for (const Slot& slot : slots_) {
    charge += slot->bytes().size();
  }
  charge = std::max(charge, least_charge(slot_size));
  context_.usage.change(name_, charge_, charge);
  charge_ = charge;
  slot_size_ = slot_size;
  coming_ = coming;
}

void SlotPool::resize(std::uint64_t slot_size) { recharge(slot_size, coming_); }

Task<> SlotPool::grow() {
  constexpr std::size_t kMostSlots = 64;  // each takes a descriptor, however small it is
  if (slots_.size() >= kMostSlots) {
    throw Failure(ZAP_ERR_RESOURCE, "readers are holding {} versions of '{}'", kMostSlots, name_);
  }
  recharge(slot_size_, slot_size_);
  Slot made;
  const auto make = [&made, size = coming_] { made = new_segment(size); };
  std::exception_ptr failure;
  try {
    co_await context_.workers.run(make);
    if (!closed_) {
      slots_.push_back(made);
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!closed_) {
    recharge(slot_size_, 0);
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void SlotPool::retire(const Slot& slot) {
  std::erase(slots_, slot);
  not_reused_.erase(slot->id());
  recharge(slot_size_, coming_);
  context_.scheduler.spawn(revoke_maps(context_.workers, {slot}));
}

void SlotPool::retire_unusable() {
  for (const Slot& slot : std::vector(slots_)) {
    if (!is_reusable(slot) && !in_use_(slot)) {
      retire(slot);
    }
  }
}

void SlotPool::retire_surplus() {
  for (const Slot& slot : std::vector(slots_)) {
    if (slots_.size() > kReserved && !in_use_(slot)) {
      retire(slot);
    }
  }
}

std::vector<SlotPool::Slot> SlotPool::replace_all(Slot only) {
  std::vector<Slot> old = std::exchange(slots_, {std::move(only)});
  not_reused_.clear();
  recharge(slot_size_, coming_);
  return old;
}

// The charge stays as it is, for the catalog to give back.
std::vector<SlotPool::Slot> SlotPool::close() {
  closed_ = true;
  return std::exchange(slots_, {});
}

}  // namespace libzap::daemon
