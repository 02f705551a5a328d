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

Task<> Registrar::register_map(zap_ep_t ep, zap_map_t map, zap_use use) {
  const WeakMap weak(map);
  const auto register_it = [&] { cli::check(zap_register(ep, map, use)); };
  co_await workers_.run(register_it);
}

}  // namespace libzap::daemon
