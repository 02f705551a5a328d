#pragma once

#include "daemon/peers/peer.hpp"
#include "daemon/runtime/workers.hpp"

namespace libzap::daemon {

// Registers large maps with the adapters of peers. That takes about as long as it takes to touch
// every page, so the registrar has threads of its own.
class Registrar {
 public:
  // Whether register_map() should come before the map's first use with that peer.
  static bool is_needed(const Peer& peer, zap_map_t map) {
    return peer.listener.registers && is_large(map);
  }
  static bool is_large(zap_map_t map) { return zap_map_len(map) > kMiB; }

  // The map may be revoked during the wait. Its handle is not reused meanwhile, so the caller can
  // compare it with the current map.
  Task<> register_map(zap_ep_t ep, zap_map_t map, zap_use use);

 private:
  Workers workers_;
};

}  // namespace libzap::daemon
