#pragma once

#include <set>

#include "daemon/store/backing/backing.hpp"
#include "daemon/store/backing/segment.hpp"

namespace libzap::daemon {

// The slots of a versioned region, and what they count for. Each slot is a segment that holds one
// version. Two are always reserved, and more are made while readers hold old versions.
// A VersionedBacking owns the pool.
class SlotPool : Immovable {
 public:
  using Slot = std::shared_ptr<Segment>;
  using InUse = std::function<bool(const Slot&)>;

  static constexpr std::size_t kReserved = 2;
  static std::uint64_t least_charge(std::uint64_t size) {
    return kReserved * std::min(size, UINT64_MAX / kReserved);
  }

  // Blocks, and throws Error. Readers may race with the writers of the memory.
  static Slot new_segment(std::size_t size, Segment::For purpose = Segment::For::kGrowth);

  // Withdraws the segments from peers on a worker, as an unmap can wait for a peer.
  static Task<> revoke_maps(Workers& workers, std::vector<Slot> segments);

  // The reserved slots are already counted in the usage.
  SlotPool(const BackingContext& context, const region::Spec& spec, InUse in_use);

  // Makes the reserved slots, and returns one of them. This blocks.
  Slot allocate();

  [[nodiscard]] std::uint64_t slot_size() const { return slot_size_; }
  [[nodiscard]] std::uint64_t charge() const { return charge_; }
  [[nodiscard]] std::size_t count() const { return slots_.size(); }
  [[nodiscard]] bool is_growing() const { return coming_ != 0; }

  // These two return null if there is no such slot.
  [[nodiscard]] Slot find(std::uint64_t id) const;
  [[nodiscard]] Slot spare() const;

  // Sets the size of later slots. Throws Failure at the memory limit.
  void resize(std::uint64_t slot_size);

  // Adds one slot. Throws Failure at a limit, or if the host has no memory for it.
  Task<> grow();

  // A retired slot is withdrawn from peers, so nothing that they do later reaches another version.
  void retire(const Slot& slot);
  void never_reuse(const Slot& slot) { not_reused_.insert(slot->id()); }

  // Both retire only slots that are not in use. A slot is unusable if it may not be reused, and
  // surplus if it is beyond the reserve.
  void retire_unusable();
  void retire_surplus();

  // These two return the slots that the pool had, for the caller to withdraw.
  std::vector<Slot> replace_all(Slot only);
  std::vector<Slot> close();

 private:
  [[nodiscard]] bool is_reusable(const Slot& slot) const;
  void recharge(std::uint64_t slot_size, std::uint64_t coming);

  const BackingContext& context_;
  const std::string name_;
  const InUse in_use_;
  std::uint64_t slot_size_;
  std::uint64_t charge_;
  std::uint64_t coming_ = 0;  // the size of the slot that is being made
  std::vector<Slot> slots_;
  std::set<std::uint64_t> not_reused_;  // by id
  bool closed_ = false;
};

}  // namespace libzap::daemon
