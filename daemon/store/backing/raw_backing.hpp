#pragma once

#include "daemon/store/backing/backing.hpp"
#include "daemon/store/backing/segment.hpp"

namespace libzap::daemon {

// The memory of a raw region: one segment, which peers read and write as they please.
class RawBacking final : public Backing {
 public:
  static std::uint64_t initial_charge(std::uint64_t size) { return size; }
  RawBacking(const BackingContext& context, const region::Spec& spec)
      : context_(context), size_(spec.size) {}

  void allocate() override;
  void restore(const Checkpoint& header, const Load& load) override;
  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] std::uint64_t charge() const override { return size_; }
  [[nodiscard]] bool has_content() const override;
  [[nodiscard]] bool is_written_in_place() const override { return true; }
  void describe(region::Description& description) const override {
    description.placement = placement_;
    description.huge_bytes = segment_ ? segment_->huge_bytes() : 0;
  }
  [[nodiscard]] zap_map_t map_for(const region::Target& target, unsigned access,
                                  const HasClaim& has_claim) const override;
  std::unique_ptr<Snapshot> snapshot(Checkpoint& header, Checkpointing when) override;
  Task<> move() override;
  Task<> close() override;

 private:
  Task<> replace_segment(std::unique_ptr<Segment> fresh);

  const BackingContext& context_;
  const std::uint64_t size_;
  std::unique_ptr<Segment> segment_;
  std::uint64_t placement_ = 0;  // the id of the last segment
  std::uint64_t checkpoints_begun_ = 0;
};

}  // namespace libzap::daemon
