#include "daemon/store/backing/slot_pool.hpp"

#include <algorithm>

namespace libzap::daemon {

// Whoever still has a segment in hand keeps it from being freed.
Task<> SlotPool::revoke_maps(Workers& workers, std::vector<SegmentPtr> segments) {
  const auto revoke_all = [&] {
    for (const SegmentPtr& segment : std::exchange(segments, {})) {
      segment->revoke_maps();
    }
  };
  co_await workers.run(revoke_all);
}

SlotPool::SlotPool(const BackingContext& context, const std::string& name,
                   const TrafficPtr& traffic, std::uint64_t slot_size, InUse in_use)
    : context_(context),
      name_(name),
      traffic_(traffic),
      in_use_(std::move(in_use)),
      slot_size_(slot_size),
      charge_(least_charge(slot_size)) {}

SlotPtr SlotPool::allocate(Segment::For purpose, std::uint64_t id) {
  static_assert(kReserved == 2);
  slots_ = {std::make_shared<Slot>(slot_size_, purpose, traffic_, id),
            std::make_shared<Slot>(slot_size_, purpose, traffic_)};
  return slots_.front();
}

void SlotPool::clear() {
  slots_ = std::vector<SlotPtr>();
  recharge(slot_size_, 0);
}

void SlotPool::renew_maps() {
  for (const SlotPtr& slot : slots_) {
    slot->renew_maps();
  }
}

std::vector<SlotRecord> SlotPool::hand_over(HandoverWriter& handover) const {
  std::vector<SlotRecord> records;
  records.reserve(slots_.size());
  for (const SlotPtr& slot : slots_) {
    records.push_back(slot->hand_over_slot(handover));
  }
  return records;
}

// The catalog then counts the charge.
void SlotPool::take_over(const std::vector<SlotRecord>& records) {
  std::uint64_t charge = 0;
  for (const SlotRecord& record : records) {
    charge += slots_.emplace_back(std::make_shared<Slot>(record, traffic_))->capacity();
  }
  charge_ = std::max(charge_, charge);
}

SlotPtr SlotPool::find(std::uint64_t id) const {
  const auto found = std::ranges::find(slots_, id, &Segment::id);
  return found == slots_.end() ? nullptr : *found;
}

bool SlotPool::is_reusable(const SlotPtr& slot) const {
  return slot->capacity() == slot_size_ && slot->is_reusable();
}

SlotPtr SlotPool::spare() const {
  const auto found = std::ranges::find_if(
      slots_, [this](const SlotPtr& slot) { return is_reusable(slot) && !in_use_(slot); });
  return found == slots_.end() ? nullptr : *found;
}

void SlotPool::recharge(std::uint64_t slot_size, std::uint64_t coming) {
  std::uint64_t charge = coming;
  for (const SlotPtr& slot : slots_) {
    charge += slot->capacity();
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
  SlotPtr made;
  const auto make = [&, size = coming_] {
    made = std::make_shared<Slot>(size, Segment::For::kGrowth, traffic_);
  };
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

void SlotPool::retire(const SlotPtr& slot) {
  std::erase(slots_, slot);
  recharge(slot_size_, coming_);
  context_.scheduler.spawn(revoke_maps(context_.workers, {slot}));
}

void SlotPool::retire_unusable() {
  for (const SlotPtr& slot : std::vector(slots_)) {
    if (!is_reusable(slot) && !in_use_(slot)) {
      retire(slot);
    }
  }
}

void SlotPool::retire_surplus() {
  for (const SlotPtr& slot : std::vector(slots_)) {
    if (slots_.size() > kReserved && !in_use_(slot)) {
      retire(slot);
    }
  }
}

std::vector<SegmentPtr> SlotPool::replace_all(SlotPtr only) {
  std::vector<SegmentPtr> old(slots_.begin(), slots_.end());
  slots_ = {std::move(only)};
  recharge(slot_size_, coming_);
  return old;
}

// The charge stays as it is, for the catalog to give back.
std::vector<SegmentPtr> SlotPool::close() {
  closed_ = true;
  const std::vector<SlotPtr> all = std::exchange(slots_, {});
  return {all.begin(), all.end()};
}

}  // namespace libzap::daemon
