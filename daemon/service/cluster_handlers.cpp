// The calls about a cluster: those of clients, and those of other members.
#include "daemon/cluster/answers.hpp"
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {
namespace {

Cluster& cluster_of(const CallContext& daemon) {
  if (daemon.cluster == nullptr) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION,
                  "this daemon is not in a cluster; its configuration has no section 'cluster'");
  }
  return *daemon.cluster;
}

}  // namespace

// A client that may use no region is sent to this member, which then tells it so.
Reply locate(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::LocateRequest>();
  if (daemon.cluster == nullptr) {
    throw Failure(ZAP_ERR_ROUTE, "this daemon is no longer in a cluster");
  }
  if (daemon.access.policy().is_limited_to_default(call.peer->identity)) {
    const region::Member& own = daemon.cluster->context().membership.record().member;
    co_return encode(region::Location{own, {own}, 1});
  }
  const region::Location location = co_await locate(daemon.cluster->context(), request);
  co_return encode(location);
}

Reply list_cluster(CallContext& daemon, Call& call) {
  const Peer& peer = *call.peer;
  const std::string after = call.decode<region::Target>().name;
  const AccessTo access_to = [&](const Placement& placement) {
    return daemon.access.access(peer, placement.spec);
  };
  std::vector<region::Description> page =
      co_await list_recorded(cluster_of(daemon).context(), after, access_to);
  if (const RegionPtr own = daemon.catalog.find(kDefaultRegion);
      after < kDefaultRegion && daemon.access.access(peer, *own) != 0) {
    page.insert(std::ranges::lower_bound(page, kDefaultRegion, {}, &region::Description::name),
                daemon.access.describe_in_full(*own, peer.identity));
  }
  page.resize(std::min(page.size(), region::kPageLength));
  co_return encode(page);
}

Reply touch(CallContext& daemon, Call& call) {
  daemon.access.find(*call.peer, call.decode<region::Target>(), ZAP_ACCESS_READ)->note_use();
  co_return "";
}

Reply members(CallContext& daemon, Call& call) {
  const ClusterContext& context = cluster_of(daemon).context();
  if (daemon.access.policy().is_limited_to_default(call.peer->identity)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: {} may not list the members",
                  call.peer->identity.name);
  }
  co_await context.refresh(kDefaultRegion);
  co_return describe_members(context);
}

Reply drain(CallContext& daemon, Call& call) {
  Cluster& cluster = cluster_of(daemon);
  if (!daemon.access.policy().is_admin(call.peer->identity)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: only admins may drain a member, and {} is not one",
                  call.peer->text());
  }
  const std::function<bool()> is_wanted = [&] { return call.is_awaited(); };
  co_await cluster.set_draining(call.decode<std::uint64_t>() != 0, is_wanted);
  co_return "";
}

Reply place(CallContext& daemon, Call& call) {
  co_await cluster_of(daemon).changes().on_place(call.decode<PlaceRequest>());
  co_return "";
}

Reply push(CallContext& daemon, Call& call) {
  co_await cluster_of(daemon).receiver().take_push(call);
  co_return "";
}

Reply settle(CallContext& daemon, Call& call) {
  co_await cluster_of(daemon).changes().on_settle(call.decode<CopyRequest>());
  co_return "";
}

Reply remove_for(CallContext& daemon, Call& call) {
  co_await cluster_of(daemon).changes().on_remove(call.decode<CopyRequest>());
  co_return "";
}

}  // namespace libzap::daemon::handle
