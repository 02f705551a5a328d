#pragma once

#include <unordered_map>

#include "transports/rdma/send_queue.hpp"

namespace libzap::rdma {

// The keys under which one connection's peer reaches the maps that were shared with it.
class Windows {
 public:
  explicit Windows(Domain& domain) : domain_(domain) {}

  // Whether bind() must come before key_for(). Each takes a pinned map.
  [[nodiscard]] bool must_bind(zap_map_t map) const;
  void bind(zap_map_t map, SendQueue::Batch& batch);

  // 0, which opens nothing, if there is nothing to reach.
  [[nodiscard]] std::uint32_t key_for(zap_map_t map);

  static bool reachable(zap_map_t map) {
    return zap_map_len(map) > 0 && zap_tp_map_access(map) != 0;
  }

 private:
  struct Deallocate {
    void operator()(ibv_mw* window) const { ibv_dealloc_mw(window); }
  };
  using Handle = std::unique_ptr<ibv_mw, Deallocate>;

  struct Window {
    std::unique_ptr<Attachment<Handle>> attachment;
    std::uint32_t key;
  };

  Domain& domain_;
  std::unordered_map<zap_map_t, Window> windows_;
  SweepSchedule sweeps_;
};

}  // namespace libzap::rdma
