#pragma once

#include <vector>

#include "transports/plugin.hpp"
#include "transports/shm/channel.hpp"
#include "transports/shm/liveness.hpp"
#include "transports/shm/segment.hpp"

namespace libzap::shm {

// One of the peer's maps, mapped here. offers.hpp says how it is withdrawn. Views owns it, and any
// thread may use it as a zap_view.
class View : public zap_view, Immovable {
 public:
  // Throws Failure if the memory cannot be mapped.
  View(const Packet& offer, const Fd& memory, const Segment& segment, const PeerLiveness& owner);
  ~View();

  [[nodiscard]] const Packet& offer() const { return offer_; }
  [[nodiscard]] bool fits(const zap_op& op) const;
  [[nodiscard]] void* map_again() const { return mapping_.duplicate(); }

  [[nodiscard]] bool is_offered() const { return theirs_.offered[offer_.slot] == offer_.key; }
  [[nodiscard]] bool owner_waits() const { return theirs_.gave_up == 0 && owner_.is_alive(); }

  // Maps the pages of a long range with one system call, which costs far less than their faults.
  void populate_pages(std::uint64_t offset, std::uint64_t length);

 private:
  static bool begin_copy(zap_view* view, unsigned lane, bool changes);
  static bool end_copy(zap_view* view, unsigned lane, bool changes);
  static void* take_private_mapping(zap_view* view);

  const Packet offer_;
  Half& ours_;
  const Half& theirs_;
  const PeerLiveness& owner_;
  Mapping mapping_;
  Mapping private_;  // of a read-only map; it is made at once, so that no descriptor has to be kept
  std::vector<std::atomic<bool>> populated_;  // for each kHugePageSize bytes
};

}  // namespace libzap::shm
