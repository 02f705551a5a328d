#include "daemon/peers/fence.hpp"

#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

bool has_opened_for_writing(const Peer& peer, const std::string& region) {
  const auto found = peer.opened.find(region);
  return found != peer.opened.end() && (found->second & ZAP_ACCESS_WRITE) != 0;
}

Task<> await_writes(PeerPtr writer) {
  const auto fence = [&](void* context) { return zap_fence(writer->ep.get(), context); };
  if (const Outcome failure = co_await outcome_of(complete(fence))) {
    writer->drop({});
    co_await writer->ended.wait();
  }
}

}  // namespace

void Fence::add(const PeerPtr& peer) {
  if (zap_ep_needs_fence(peer->ep.get())) {
    peers_.insert(peer);
  }
}

// Probes one writer at a time. Silent connections all time out together, so their waits overlap.
Task<> Fence::await_other_writers(const Peer& newcomer, std::string region) const {
  const std::vector<PeerPtr> peers(peers_.begin(), peers_.end());
  for (const PeerPtr& peer : peers) {
    if (peer.get() != &newcomer && has_opened_for_writing(*peer, region)) {
      co_await await_writes(peer);
    }
  }
}

}  // namespace libzap::daemon
