#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transports/shm/view.hpp"

namespace libzap::shm {

// The peer's maps that are mapped here, so that a read or a write is one copy. The RingPipe owns
// this object, and uses it under the link's lock.
class Views : Immovable {
 public:
  Views(zap_link_t link, const Segment& segment) : link_(link), segment_(segment) {}

  // These map the peer's liveness page and an offered map. A map is reached through the rings if
  // either cannot be mapped.
  void watch_owner(const Fd& liveness_page);
  void add(const Packet& offer, const Fd& memory);

  // Unmaps the views that their owner has withdrawn, so that the kernel can free their memory.
  void drop_withdrawn();

  // These implement the functions of stream::Bypass.
  [[nodiscard]] bool reaches(const zap_op& op) const;
  unsigned take(OpChain& ops);

  // Returns the view of a whole map, or null.
  [[nodiscard]] View* find(std::uint64_t key, std::uint64_t length) const;

 private:
  [[nodiscard]] View* view_with_key(const zap_op& op) const;
  std::size_t take_run(OpChain& ops, View& view, std::size_t budget);

  zap_link_t link_;
  const Segment& segment_;
  std::optional<PeerLiveness> owner_;
  std::uint32_t withdrawals_seen_ = 0;
  std::vector<std::unique_ptr<View>> slots_;
};

}  // namespace libzap::shm
