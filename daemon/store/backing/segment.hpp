#pragma once

#include <optional>
#include <zap/cxx/basics.hpp>

#include "daemon/handover/handover.hpp"
#include "daemon/store/backing/kernel_quota.hpp"
#include "protocol/key.hpp"
#include "support/owned.hpp"

namespace libzap::daemon {

// The bytes that the daemon has served of one region. I/O threads add to it.
using TrafficPtr = std::shared_ptr<zap_traffic>;

// Shared memory that peers can reach, with one map for writers and one for readers.
class Segment : Immovable {
 public:
  using For = KernelQuota::For;

  // Both throw Error. The first blocks, and the second takes over a segment at a restart in place.
  Segment(std::size_t size, For purpose, TrafficPtr traffic,
          std::uint64_t id = region::random_id());
  Segment(const SegmentRecord& record, TrafficPtr traffic);
  [[nodiscard]] SegmentRecord hand_over(HandoverWriter& handover) const;

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), size_}; }
  [[nodiscard]] std::size_t huge_bytes() const { return huge_bytes_; }

  // Null once that map has been withdrawn.
  [[nodiscard]] zap_map_t map(unsigned access) const;

  // These block. Afterwards only a peer that has mapped the memory itself can reach it.
  void revoke_maps();
  void revoke_writable_map() { writable_.reset(); }

  // Replaces the maps, so that each peer has to open the region again.
  void renew_maps();

 private:
  const std::uint64_t id_;
  const std::size_t size_;
  KernelQuota quota_;
  const TrafficPtr traffic_;
  std::size_t huge_bytes_ = 0;
  Owned<unsigned char, zap_dealloc> memory_;
  std::optional<Map> writable_;
  std::optional<Map> read_only_;
};

using SegmentPtr = std::shared_ptr<Segment>;

}  // namespace libzap::daemon
