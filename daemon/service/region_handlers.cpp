// The calls that every kind of region has.
#include "daemon/cluster/answers.hpp"
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {

// A member lists only what it serves, which its client merges with the reply to kListCluster.
Reply list(CallContext& daemon, Call& call) {
  const std::string after = call.argument.empty() ? "" : call.decode<region::Target>().name;
  std::vector<region::Description> page;
  daemon.catalog.visit_after(after, [&](const RegionPtr& region) {
    const bool is_listed = daemon.cluster == nullptr ||
                           (region->name() != kDefaultRegion && daemon.catalog.is_served(*region));
    if (is_listed && daemon.access.access(*call.peer, *region) != 0) {
      page.push_back(daemon.access.describe_in_full(*region, call.peer->identity));
    }
    return page.size() < region::kPageLength;
  });
  co_return encode(page);
}

Reply stat(CallContext& daemon, Call& call) {
  const RegionPtr region =
      daemon.access.find(*call.peer, call.decode<region::Target>(), ZAP_ACCESS_READ);
  co_return encode(daemon.access.describe_in_full(*region, call.peer->identity));
}

// After each wait it starts again, as the rights, the region and its memory may have changed.
Reply open(CallContext& daemon, Call& call) {
  Peer& peer = *call.peer;
  const auto request = call.decode<region::OpenRequest>();
  const unsigned wanted =
      (request.access & ZAP_ACCESS_WRITE) != 0 ? region::kReadWrite : unsigned{ZAP_ACCESS_READ};
  const auto has_claim = [&](std::uint64_t token) {
    return daemon.sessions.of(peer).has_claim(token);
  };
  const auto writes_in_place = [&](const Region& region) {
    return wanted == region::kReadWrite && region.backing().is_written_in_place();
  };
  if (writes_in_place(*daemon.access.find(peer, request.target, wanted))) {
    co_await daemon.fence.await_rivals(peer, request.target.name);
    require_stage(call);
  }
  for (zap_map_t registered = nullptr;; require_stage(call)) {
    const RegionPtr region = daemon.access.find(peer, request.target, wanted);
    if (region->is_moving()) {
      co_await region->move_ended();
      continue;
    }
    zap_map_t map = region->backing().map_for(request.target, wanted, has_claim);
    if (map != registered && Registrar::is_needed(peer, map)) {
      co_await daemon.registrar.register_map(peer.ep.get(), map, ZAP_USE_SHARE);
      registered = map;
      continue;
    }
    if (writes_in_place(*region)) {
      daemon.fence.check_no_rival(peer, region->name());
    }
    AccessControl::record_grant(peer, *region, wanted);
    daemon.sessions.of(peer).handles.add(request.handle, region, peer);
    if (request.pointer != 0 && peer.listener.direct) {
      region->backing().note_pointer();
    }
    call.share(map, region::encode(request.ticket));
    co_return encode(daemon.catalog.describe(*region, daemon.access.access(peer, *region)));
  }
}

// The client finds out about a region that is gone when it next uses the handle.
Reply keep(CallContext& daemon, Call& call) {
  Peer& peer = *call.peer;
  bool may_expire = false;
  for (const region::OpenRequest& kept : call.decode<std::vector<region::OpenRequest>>()) {
    const RegionPtr region = daemon.catalog.find(kept.target.name);
    if (region && region->id() == kept.target.id && daemon.access.access(peer, *region) != 0) {
      daemon.sessions.of(peer).handles.add(kept.handle, region, peer);
      may_expire = may_expire || daemon.catalog.expire_ms_of(*region) != 0;
    }
  }
  if (may_expire) {
    peer.notify(region::kReturnNotice);
  }
  co_return "";
}

Reply close(CallContext& daemon, Call& call) {
  daemon.sessions.of(*call.peer).handles.remove(call.decode<std::uint64_t>());
  co_return "";
}

Reply announce(CallContext& /*daemon*/, Call& call) {
  constexpr std::chrono::seconds kPatience{2};
  Peer& peer = *call.peer;
  peer.announced_calls = peer.has_announced_call() ? peer.announced_calls + 1 : 1;
  peer.announced_until = Clock::now() + kPatience;
  co_return "";
}

Reply sync(CallContext& daemon, Call& call) {
  const RegionPtr region =
      daemon.access.find(*call.peer, call.decode<region::Target>(), region::kReadWrite);
  co_await daemon.checkpointer.sync(region);
  if (daemon.cluster != nullptr) {
    co_await daemon.cluster->sync_replicas(region);
  }
  co_return encode(daemon.catalog.describe(*region, region::kReadWrite));
}

Reply sync_all(CallContext& daemon, Call& call) {
  daemon.access.require_writable();
  std::vector<RegionPtr> regions = daemon.catalog.list();
  std::erase_if(regions, [](const RegionPtr& region) { return !region->persists(); });
  const std::size_t others = std::erase_if(regions, [&](const RegionPtr& region) {
    return daemon.access.access(*call.peer, *region) != region::kReadWrite;
  });
  if (regions.empty() && others > 0 &&
      !daemon.access.policy().may_manage_any(call.peer->identity)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: {} may not write any persistent region",
                  call.peer->identity.name);
  }
  const auto count = static_cast<std::uint64_t>(std::ranges::count_if(
      regions, [&](const RegionPtr& region) { return daemon.catalog.is_served(*region); }));
  co_await daemon.checkpointer.sync_all(std::move(regions));
  if (daemon.cluster != nullptr) {
    check_syncable(daemon.cluster->context().directory, [&](const Placement& placement) {
      return daemon.access.access(*call.peer, placement.spec) == region::kReadWrite;
    });
  }
  co_return region::encode(count);
}

Reply status(CallContext& daemon, Call& call) { co_return daemon.status(call.peer->identity); }

}  // namespace libzap::daemon::handle
