#include "daemon/access/enforcer.hpp"

namespace libzap::daemon {
namespace {

Task<> drop(PeerPtr peer, const char* cause = "it has lost rights that it was using") {
  peer->drop(cause);
  co_await peer->ended.wait();
}

}  // namespace

void Enforcer::enforce_all(TaskGroup& steps) {
  for (const RegionPtr& region : catalog_.list()) {
    move_if_needed(region, steps);
  }
  const bool default_moves = catalog_.find(kDefaultRegion)->is_moving();
  for (const PeerPtr& peer : peers_) {
    if (peer->stage == Peer::Stage::kAwaitingHello || peer->stage == Peer::Stage::kAwaitingProof) {
      continue;  // its login will meet the new policy
    }
    if (peer->stage == Peer::Stage::kMember) {
      continue;
    }
    if (access_.policy().has_retired_key(peer->identity)) {
      steps.spawn(drop(peer, "the key with which it logged in has been taken out"));
    } else if (!access_.keeps_rights(*peer)) {
      steps.spawn(drop(peer));
    } else if (peer->plain && default_moves && !peer->opened.empty()) {
      peer->drop("its region is moving, and a plain peer cannot follow");
    }
  }
}

void Enforcer::enforce(const RegionPtr& region, TaskGroup& steps) {
  move_if_needed(region, steps);
  for (const PeerPtr& peer : peers_) {
    if (const auto had = peer->opened.find(region->name());
        had != peer->opened.end() && (had->second & ~access_.access(*peer, *region)) != 0) {
      steps.spawn(drop(peer));
    }
  }
}

void Enforcer::move_if_needed(const RegionPtr& region, TaskGroup& steps) {
  if (access_.must_move(*region)) {
    steps.spawn(move(region));
  } else {
    catalog_.clear_move_fault(*region);
  }
}

Task<> Enforcer::move(RegionPtr region) {
  log::info("moving '{}' out of reach of a client that had it mapped", region->name());
  co_await catalog_.move(region);
  tell_of_move(*region);
}

void Enforcer::tell_of_move(const Region& region) const {
  for (const PeerPtr& peer : peers_) {
    if (peer->listener.direct && peer->opened.contains(region.name())) {
      peer->notify(region::kMovedNotice);
    }
  }
}

}  // namespace libzap::daemon
