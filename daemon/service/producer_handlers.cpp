// The calls of producers.
#include "daemon/runtime/reserve.hpp"
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {

Reply publish(CallContext& daemon, Call& call) {
  Peer& peer = *call.peer;
  const auto request = call.decode<region::PublishRequest>();
  region::check_name(request.name, "a region's name");
  if (daemon.cluster != nullptr &&
      daemon.cluster->context().directory.find(request.name) != nullptr) {
    daemon.access.check_served({request.name});
  }
  if (daemon.access.access(peer, request.name) != region::kReadWrite) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: {} may not write '{}'",
                  peer.identity.name, request.name);
  }
  daemon.access.require_writable();
  reserve::require();
  const bool was_open = peer.opened.contains(request.name);
  peer.opened[request.name] |= region::kReadWrite;  // already, so that a reload meanwhile sees it
  const Outcome failure = co_await outcome_of(daemon.collector.publish(call, request));
  if (failure && !was_open && !daemon.collector.publishes(peer, request.name)) {
    peer.opened.erase(request.name);
  }
  throw_if(failure);
  co_return "";
}

Reply notify(CallContext& daemon, Call& call) {
  daemon.collector.notify(*call.peer, call.decode<region::Target>().name);
  co_return "";
}

Reply withdraw(CallContext& daemon, Call& call) {
  daemon.collector.withdraw(*call.peer, call.decode<region::Target>().name,
                            "its producer has withdrawn it");
  co_return "";
}

}  // namespace libzap::daemon::handle
