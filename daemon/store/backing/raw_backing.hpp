#pragma once

#include "daemon/store/backing/backing.hpp"

namespace libzap::daemon {

// The memory of a raw region: one segment, which peers read and write as they please.
class RawBacking final : public Backing {
 public:
  static std::uint64_t initial_charge(std::uint64_t size) { return size; }
  RawBacking(const BackingContext& context, const region::Spec& spec)
      : context_(context), name_(spec.name), size_(spec.size) {}

  void allocate() override;
  void restore(const Checkpoint& header, const Load& load) override;
  void hand_over(BackingRecord& record, HandoverWriter& handover) const override;
  void take_over(const BackingRecord& record, const StateFolder* folder) override;
  bool try_to_pack() override;
  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] std::uint64_t charge() const override { return charge_; }
  [[nodiscard]] bool has_content() const override;
  [[nodiscard]] bool is_written_in_place() const override { return true; }
  void describe(region::Description& description) const override {
    description.placement = placement_;
    description.huge_bytes = segment_ ? segment_->huge_bytes() : 0;
  }
  [[nodiscard]] zap_map_t map_for(const region::Target& target, unsigned access,
                                  const HasClaim& has_claim) override;
  void note_pointer() override { has_pointer_ = has_had_pointer_ = true; }
  void note_lost_client() override;
  void note_unused() override { has_pointer_ = false; }
  void renew_maps() override;
  std::unique_ptr<Snapshot> snapshot(Checkpoint& header, Checkpointing when) override;
  Task<> move() override;
  Task<> resize(std::uint64_t size) override;
  void rename(const std::string& name) override;
  Task<> close() override;

  // For a move between the members of a cluster. withdraw() makes each peer open the region again,
  // and returns its memory.
  [[nodiscard]] bool has_pointer() const { return has_pointer_ || Clock::now() < pinned_until_; }
  SegmentPtr withdraw();

 private:
  void unpack();
  void note_use();
  void recharge(std::uint64_t charge);
  Task<SegmentPtr> copy_to_new_segment(std::uint64_t size, Segment::For purpose);
  Task<> replace_segment(SegmentPtr fresh);

  const BackingContext& context_;
  std::string name_;
  std::uint64_t size_;
  std::uint64_t charge_ = size_;
  SegmentPtr segment_;                             // null while the region is packed
  PackedPtr packed_;                               // null for zeros
  std::uint64_t placement_ = region::random_id();  // the id of the last segment
  std::uint64_t checkpoints_begun_ = 0;
  Time pinned_until_;
  bool has_pointer_ = false;
  bool has_had_pointer_ = false;  // into the present segment
  bool is_copying_ = false;
};

}  // namespace libzap::daemon
