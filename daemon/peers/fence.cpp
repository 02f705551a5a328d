#include "daemon/peers/fence.hpp"

#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

// A client that has just exited may not have been seen to leave yet.
constexpr std::chrono::milliseconds kTimeToLeave{500};

bool is_unstoppable(const Peer& peer) { return zap_ep_needs_fence(peer.ep.get()); }

// A client fences its own rails.
bool is_same_client(const Peer& one, const Peer& other) {
  return &one == &other || (!one.plain && one.login.hello.client == other.login.hello.client &&
                            one.login.session_owner == other.login.session_owner);
}

bool has_opened_for_writing(const Peer& peer, const std::string& region) {
  const auto found = peer.opened.find(region);
  return found != peer.opened.end() && (found->second & ZAP_ACCESS_WRITE) != 0;
}

Task<> end_if_silent(PeerPtr writer) {
  const auto fence = [&](void* context) { return zap_fence(writer->ep.get(), context); };
  if (const Outcome failure = co_await outcome_of(complete(fence))) {
    writer->drop({});
    co_await writer->ended.wait();
  }
}

}  // namespace

void Fence::add(const PeerPtr& peer) {
  if (is_unstoppable(*peer)) {
    unstoppable_.insert(peer);
  }
}

std::vector<PeerPtr> Fence::rivals(const Peer& newcomer, const std::string& region) const {
  std::vector<PeerPtr> found;
  for (const PeerPtr& peer : is_unstoppable(newcomer) ? peers_ : unstoppable_) {
    if (!is_same_client(*peer, newcomer) && has_opened_for_writing(*peer, region)) {
      found.push_back(peer);
    }
  }
  return found;
}

Task<> Fence::await_rivals(const Peer& newcomer, std::string region) const {
  const Time deadline = Clock::now() + kTimeToLeave;
  const std::vector<PeerPtr> writers = rivals(newcomer, region);
  for (const PeerPtr& writer : writers) {
    if (is_unstoppable(*writer)) {
      co_await end_if_silent(writer);
    }
    co_await writer->ended.wait(deadline);
  }
}

void Fence::check_no_rival(const Peer& newcomer, const std::string& region) const {
  if (const std::vector<PeerPtr> writers = rivals(newcomer, region); !writers.empty()) {
    throw Failure(ZAP_ERR_BUSY,
                  "{} has opened '{}' for writing, and a client on Soft-iWARP must be a raw "
                  "region's only writer; open it only to read, or use sock in place of Soft-iWARP",
                  writers.front()->text(), region);
  }
}

}  // namespace libzap::daemon
