#include "daemon/service/handlers.hpp"

#include <array>

namespace libzap::daemon {

std::span<const Handler> handlers() {
  using enum region::Method;
  using enum Peer::Stage;
  static constexpr std::array kTable{
      Handler{kHello, kAwaitingHello, handle::hello},
      Handler{kProve, kAwaitingProof, handle::prove},
      Handler{kList, kLoggedIn, handle::list},
      Handler{kStat, kLoggedIn, handle::stat},
      Handler{kOpen, kLoggedIn, handle::open},
      Handler{kCreate, kLoggedIn, handle::create},
      Handler{kRemove, kLoggedIn, handle::remove},
      Handler{kSync, kLoggedIn, handle::sync},
      Handler{kStatus, kLoggedIn, handle::status},
      Handler{kHold, kLoggedIn, handle::hold},
      Handler{kDraft, kLoggedIn, handle::draft},
      Handler{kRenew, kLoggedIn, handle::renew},
      Handler{kCommit, kLoggedIn, handle::commit},
      Handler{kRelease, kLoggedIn, handle::release},
      Handler{kWatch, kLoggedIn, handle::watch},
      Handler{kPull, kLoggedIn, handle::pull},
      Handler{kPublish, kLoggedIn, handle::publish},
      Handler{kNotify, kLoggedIn, handle::notify},
      Handler{kWithdraw, kLoggedIn, handle::withdraw},
  };
  return kTable;
}

void require_stage(const Call& call, Peer::Stage stage) {
  const Peer& peer = *call.peer;
  if (peer.stage == Peer::Stage::kShutOut && zap_ep_connected(peer.ep.get()) == 0) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon has dropped this connection");
  }
  if (peer.stage != stage) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: a client must log in first, and once");
  }
}

}  // namespace libzap::daemon
