// The calls of a client that has several rails, or may find more.
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {

Reply rails(CallContext& daemon, Call& call) { co_return daemon.rails(call.peer->listener); }

Reply fence(CallContext& daemon, Call& call) {
  co_await daemon.sessions.fence(*call.peer, call.decode<std::string>());
  co_return "";
}

// The daemon sees nothing of what an adapter serves, or of a rail that is down.
Reply report(CallContext& /*daemon*/, Call& call) {
  constexpr std::size_t kMostRails = 16;
  auto rails = call.decode<std::vector<region::RailReport>>();
  if (rails.size() > kMostRails) {
    throw Failure(ZAP_ERR_PARAMETER, "a client can have at most {} rails", kMostRails);
  }
  call.peer->rails = std::move(rails);
  co_return "";
}

}  // namespace libzap::daemon::handle
