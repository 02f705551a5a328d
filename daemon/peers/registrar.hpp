#pragma once

#include "daemon/peers/peer.hpp"
#include "daemon/runtime/workers.hpp"

namespace libzap::daemon {

// Registers large maps with the adapters of peers. That takes about as long as it takes to touch
// every page, so it has threads of its own.
class Registrar {
 public:
  explicit Registrar(cli::MainLoop& loop) : workers_(loop) {}

  // Whether run() should come before the first use.
  static bool is_needed(const Peer& peer, zap_map_t map);

  // `done` runs later, on the main thread. The map may have been withdrawn by then, but no other
  // has its handle yet.
  void run(const PeerPtr& peer, zap_map_t map, zap_use use, const Done& done);

 private:
  Workers workers_;
};

}  // namespace libzap::daemon
