#include "daemon/peers/registrar.hpp"

#include <zap/transport.h>

#include "cli/program.hpp"

namespace libzap::daemon {
namespace {

// Keeps a map's handle valid. Unlike a reference, it does not keep the memory in a peer's reach.
class WeakMap : Immovable {
 public:
  explicit WeakMap(zap_map_t map) : map_(map) { zap_tp_hook(map, &hook_); }
  ~WeakMap() { zap_tp_unhook(map_, &hook_); }

 private:
  zap_map_t map_;
  zap_hook hook_{[](zap_hook* /*hook*/) {}, nullptr, {}};
};

}  // namespace

bool Registrar::is_needed(const Peer& peer, zap_map_t map) {
  return peer.listener_info.registers && zap_map_len(map) > kMiB;
}

void Registrar::run(const PeerPtr& peer, zap_map_t map, zap_use use, const Done& done) {
  const auto weak = std::make_shared<WeakMap>(map);
  workers_.run([ep = peer->ep.get(), map, use] { cli::check(zap_register(ep, map, use)); },
               [peer, weak, done](const Outcome& failure) { done(failure); });
}

}  // namespace libzap::daemon
