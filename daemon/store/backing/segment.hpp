#pragma once

#include <optional>
#include <zap/cxx/basics.hpp>

#include "daemon/store/backing/kernel_quota.hpp"
#include "protocol/key.hpp"
#include "support/owned.hpp"

namespace libzap::daemon {

// Shared memory that peers can reach, with one map for writers and one for readers.
class Segment : Immovable {
 public:
  using For = KernelQuota::For;

  // This blocks, and throws Error.
  Segment(std::size_t size, For purpose);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), size_}; }
  [[nodiscard]] std::size_t huge_bytes() const { return zap_huge_bytes(memory_.get()); }

  // Null once that map has been withdrawn.
  [[nodiscard]] zap_map_t map(unsigned access) const;

  // These block. Afterwards only a peer that has mapped the memory itself can reach it.
  void revoke_maps();
  void revoke_writable_map() { writable_.reset(); }

 private:
  const std::uint64_t id_ = region::random_id();
  const std::size_t size_;
  KernelQuota quota_;
  Owned<unsigned char, zap_dealloc> memory_;
  std::optional<Map> writable_;
  std::optional<Map> read_only_;
};

using SegmentPtr = std::shared_ptr<Segment>;

}  // namespace libzap::daemon
