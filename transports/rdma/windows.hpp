#pragma once

#include <unordered_map>
#include <vector>

#include "transports/rdma/send_queue.hpp"

namespace libzap::rdma {

// The keys under which one connection's peer reaches the maps that were shared with it. A DataPath
// owns this object, and uses it under the link's lock.
class Windows {
 public:
  explicit Windows(Domain& domain) : domain_(domain) {}

  // must_bind() returns whether the map lacks a window, and bind() adds one. A map's keys exist
  // only once it lacks none. Both take a pinned map.
  [[nodiscard]] bool must_bind(zap_map_t map) const;
  void bind(zap_map_t map, SendQueue::Batch& batch);

  // These return how many keys a map has, and one of them. If there is nothing to reach, the only
  // key is 0, which opens nothing.
  [[nodiscard]] std::size_t key_count(zap_map_t map) const;
  [[nodiscard]] std::uint32_t key_for(zap_map_t map, std::size_t index = 0);

  static bool reachable(zap_map_t map) {
    return zap_map_len(map) > 0 && zap_tp_map_access(map) != 0;
  }

 private:
  struct Window {
    std::unique_ptr<Attachment<MemoryWindow>> attachment;
    std::uint32_t key;
  };

  Domain& domain_;
  std::unordered_map<zap_map_t, std::vector<Window>> windows_;
  SweepSchedule sweeps_;
};

}  // namespace libzap::rdma
