// Taking back what a new configuration no longer grants.
#include <algorithm>

#include "daemon/service/service.hpp"

namespace libzap::daemon {

bool Service::keeps_rights(const Peer& peer) const {
  return may_enter(peer) && std::ranges::all_of(peer.opened, [&](const auto& opened) {
           return (opened.second & ~access_to(peer, opened.first)) == 0;
         });
}

void Service::move(const RegionPtr& region, const Done& done) {
  log::info("moving '{}' out of reach of a client that had it mapped", region->name());
  store_.move(region, [this, name = region->name(), done](const Outcome& failure) {
    for (const PeerPtr& peer : peers_) {
      if (!failure && peer->listener_info.direct && peer->opened.contains(name)) {
        peer->tell_of_move();
      }
    }
    done(failure);
  });
}

void Service::enforce(const Config& config, const Done& done) {
  policy_ = Policy(config);
  acceptor_.set_limit(config.limits.connections);

  const Join steps(done);
  // A mapping outlives its connection, so this goes by who has ever had one.
  for (const RegionPtr& region : store_.list()) {
    const auto is_lost = [&](const Grant& grant) {
      return (grant.access & ~policy_.access(grant.who, region->name(), region->rights())) != 0;
    };
    if (std::ranges::any_of(region->mappings, is_lost)) {
      move(region, steps.step());
    } else {
      store_.excuse_move(*region);
    }
  }
  const bool default_moves = store_.find(kDefaultRegion)->moving;
  for (const PeerPtr& peer : peers_) {
    if (peer->stage == Peer::Stage::kNew || peer->stage == Peer::Stage::kChallenged) {
      continue;  // it has yet to be judged
    }
    if (!keeps_rights(*peer)) {
      drop(*peer, "it has lost rights that it was using", [step = steps.step()] { step({}); });
    } else if (peer->plain && default_moves && !peer->opened.empty()) {
      drop(*peer, "its region is moving, and a plain peer cannot follow");
    }
  }
  steps.close();
}

}  // namespace libzap::daemon
