#include "daemon/service/handlers.hpp"

#include <array>

namespace libzap::daemon {

std::span<const Handler> handlers() {
  using enum region::Method;
  using enum Peer::Stage;
  using Kind = Handler::Kind;
  constexpr bool kAnnounced = true;
  static constexpr std::array kTable{
      Handler{kHello, kAwaitingHello, handle::hello},
      Handler{kProve, kAwaitingProof, handle::prove},
      Handler{kList, kLoggedIn, handle::list},
      Handler{kStat, kLoggedIn, handle::stat},
      Handler{kOpen, kLoggedIn, handle::open},
      Handler{kCreate, kLoggedIn, handle::create, Kind::kLong, kAnnounced},
      Handler{kRemove, kLoggedIn, handle::remove, Kind::kLong, kAnnounced},
      Handler{kSync, kLoggedIn, handle::sync, Kind::kLong},
      Handler{kStatus, kLoggedIn, handle::status},
      Handler{kHold, kLoggedIn, handle::hold},
      Handler{kDraft, kLoggedIn, handle::draft},
      Handler{kRenew, kLoggedIn, handle::renew},
      Handler{kCommit, kLoggedIn, handle::commit, Kind::kCommit},
      Handler{kRelease, kLoggedIn, handle::release},
      Handler{kWatch, kLoggedIn, handle::watch},
      Handler{kPull, kLoggedIn, handle::pull},
      Handler{kPublish, kLoggedIn, handle::publish, Kind::kLong},
      Handler{kNotify, kLoggedIn, handle::notify},
      Handler{kWithdraw, kLoggedIn, handle::withdraw},
      Handler{kKeep, kLoggedIn, handle::keep},
      Handler{kClose, kLoggedIn, handle::close},
      Handler{kResize, kLoggedIn, handle::resize, Kind::kLong, kAnnounced},
      Handler{kRename, kLoggedIn, handle::rename, Kind::kLong, kAnnounced},
      Handler{kCopy, kLoggedIn, handle::copy, Kind::kLong, kAnnounced},
      Handler{kGrant, kLoggedIn, handle::grant, Kind::kLong, kAnnounced},
      Handler{kRevoke, kLoggedIn, handle::revoke, Kind::kLong, kAnnounced},
      Handler{kRemoveMatching, kLoggedIn, handle::remove_matching, Kind::kLong, kAnnounced},
      Handler{kSyncAll, kLoggedIn, handle::sync_all, Kind::kLong},
      Handler{kStage, kLoggedIn, handle::stage, Kind::kLong},
      Handler{kAdmit, kLoggedIn, handle::admit, Kind::kLong, kAnnounced},
      Handler{kAnnounce, kLoggedIn, handle::announce, Kind::kLong},
      Handler{kRails, kLoggedIn, handle::rails},
      Handler{kFence, kLoggedIn, handle::fence},
      Handler{kReport, kLoggedIn, handle::report},
      Handler{kLocate, kLoggedIn, handle::locate},
      Handler{kMembers, kLoggedIn, handle::members},
      Handler{kDrain, kLoggedIn, handle::drain},
      Handler{kListCluster, kLoggedIn, handle::list_cluster},
      Handler{kTouch, kLoggedIn, handle::touch},
      Handler{kPlace, kMember, handle::place},
      Handler{kPush, kMember, handle::push},
      Handler{kSettle, kMember, handle::settle},
      Handler{kRemoveFor, kMember, handle::remove_for},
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
