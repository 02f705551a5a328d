#pragma once

#include "daemon/store/backing/backing.hpp"
#include "daemon/store/backing/slot.hpp"

namespace libzap::daemon {

// The slots of a versioned region, and what they count for. Two are always reserved, and more are
// made while readers hold old versions. A VersionedBacking owns the pool.
class SlotPool : Immovable {
 public:
  using InUse = std::function<bool(const SlotPtr&)>;

  static constexpr std::size_t kReserved = 2;
  static std::uint64_t least_charge(std::uint64_t size) {
    return kReserved * std::min(size, UINT64_MAX / kReserved);
  }

  // Withdraws the segments from peers on a worker, as an unmap can wait for a peer.
  static Task<> revoke_maps(Workers& workers, std::vector<SegmentPtr> segments);

  // The reserved slots are already counted in the usage. `name` and `traffic` are the backing's.
  SlotPool(const BackingContext& context, const std::string& name, const TrafficPtr& traffic,
           std::uint64_t slot_size, InUse in_use);

  // Makes the reserved slots, and returns the one that has got `id`. This blocks.
  SlotPtr allocate(Segment::For purpose, std::uint64_t id);

  // Frees every slot now, for a region that has been packed.
  void clear();
  void renew_maps();

  [[nodiscard]] std::vector<SlotRecord> hand_over(HandoverWriter& handover) const;
  void take_over(const std::vector<SlotRecord>& records);

  [[nodiscard]] std::uint64_t slot_size() const { return slot_size_; }
  [[nodiscard]] std::uint64_t charge() const { return charge_; }
  [[nodiscard]] std::size_t count() const { return slots_.size(); }
  [[nodiscard]] bool is_growing() const { return coming_ != 0; }

  // These two return null if there is no such slot.
  [[nodiscard]] SlotPtr find(std::uint64_t id) const;
  [[nodiscard]] SlotPtr spare() const;

  // Sets the size of later slots. Throws Failure at the memory limit.
  void resize(std::uint64_t slot_size);

  // Adds one slot. Throws Failure at a limit, or if the host has no memory for it.
  Task<> grow();

  // A retired slot is withdrawn from peers, so nothing that they do later reaches another version.
  void retire(const SlotPtr& slot);

  // Both retire only slots that are not in use. A slot is unusable if it may not be reused, and
  // surplus if it is beyond the reserve.
  void retire_unusable();
  void retire_surplus();

  // These two return the slots that the pool had, for the caller to withdraw.
  std::vector<SegmentPtr> replace_all(SlotPtr only);
  std::vector<SegmentPtr> close();

 private:
  [[nodiscard]] bool is_reusable(const SlotPtr& slot) const;
  void recharge(std::uint64_t slot_size, std::uint64_t coming);

  const BackingContext& context_;
  const std::string& name_;
  const TrafficPtr& traffic_;
  const InUse in_use_;
  std::uint64_t slot_size_;
  std::uint64_t charge_;
  std::uint64_t coming_ = 0;  // the size of the slot that is being made
  std::vector<SlotPtr> slots_;
  bool closed_ = false;
};

}  // namespace libzap::daemon
