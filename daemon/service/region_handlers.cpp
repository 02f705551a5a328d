// The calls that every kind of region has.
#include "daemon/runtime/reserve.hpp"
#include "daemon/service/handlers.hpp"
#include "daemon/store/backing/kinds.hpp"
#include "support/units.hpp"

namespace libzap::daemon::handle {
namespace {

void check_spec(const region::Spec& spec) {
  region::check_name(spec.name, "a region's name");
  if (spec.size == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "a region must have at least 1 byte");
  }
  initial_charge(spec);  // which refuses an unknown kind
  for (const auto* patterns : {&spec.rights.readers, &spec.rights.writers}) {
    for (const std::string& pattern : *patterns) {
      region::check_name(pattern, "an identity");
    }
  }
}

std::string describe(const CallContext& daemon, const Peer& peer, const Region& region) {
  return encode(daemon.catalog.describe(region, daemon.access.access(peer, region)));
}

}  // namespace

Reply list(CallContext& daemon, Call& call) {
  std::vector<region::Description> descriptions;
  for (const RegionPtr& region : daemon.catalog.list()) {
    if (const unsigned allowed = daemon.access.access(*call.peer, *region); allowed != 0) {
      descriptions.push_back(daemon.catalog.describe(*region, allowed));
    }
  }
  co_return encode(descriptions);
}

Reply stat(CallContext& daemon, Call& call) {
  const RegionPtr region =
      daemon.access.find(*call.peer, call.decode<region::Target>(), ZAP_ACCESS_READ);
  co_return describe(daemon, *call.peer, *region);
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
      co_await daemon.registrar.register_map(peer, map, ZAP_USE_SHARE);
      registered = map;
      continue;
    }
    if (writes_in_place(*region)) {
      daemon.fence.check_no_rival(peer, region->name());
    }
    AccessControl::record_grant(peer, *region, wanted);
    call.share(map, region::encode(request.ticket));
    co_return describe(daemon, peer, *region);
  }
}

Reply create(CallContext& daemon, Call& call) {
  daemon.access.require_admin(*call.peer, "create or remove regions");
  const auto spec = call.decode<region::Spec>();
  check_spec(spec);
  daemon.access.require_writable();
  reserve::require();
  co_await daemon.catalog.create(spec);
  log::info("{} created '{}', of {}", call.peer->text(), spec.name, format_size(spec.size));
  co_return "";
}

Reply remove(CallContext& daemon, Call& call) {
  daemon.access.require_admin(*call.peer, "create or remove regions");
  const RegionPtr region = daemon.access.find(*call.peer, call.decode<region::Target>(), 0);
  co_await daemon.catalog.remove(region);
  log::info("{} removed '{}'", call.peer->text(), region->name());
  co_return "";
}

Reply sync(CallContext& daemon, Call& call) {
  const RegionPtr region =
      daemon.access.find(*call.peer, call.decode<region::Target>(), region::kReadWrite);
  co_await daemon.checkpointer.sync(region);
  co_return encode(daemon.catalog.describe(*region, region::kReadWrite));
}

Reply status(CallContext& daemon, Call& call) { co_return daemon.status(call.peer->identity); }

}  // namespace libzap::daemon::handle
