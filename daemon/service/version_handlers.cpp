// The calls on versioned regions.
#include "daemon/service/handlers.hpp"

namespace libzap::daemon::handle {
namespace {

using std::chrono::milliseconds;

milliseconds time_in(const region::WaitRequest& request, milliseconds longest) {
  return milliseconds(std::min(request.limit_ms, static_cast<std::uint64_t>(longest.count())));
}

// As AccessControl::find(), in the form of a claim with that access.
VersionedRegion find_versioned(const CallContext& daemon, Peer& peer, const region::Target& target,
                               unsigned needed) {
  const RegionPtr region = daemon.access.find(peer, target, needed);
  auto* versions = region->backing_as<VersionedBacking>();
  if (versions == nullptr) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not versioned", target.name);
  }
  peer.opened[target.name] |= needed;
  return {region, versions, needed};
}

void check_not_collected(const VersionedRegion& found) {
  if (const Source& source = found.versions->source(); source.is_collected) {
    throw Failure(ZAP_ERR_BUSY, "'{}' is collected from {}, and so takes no other writer",
                  found.region->name(), source.text);
  }
}

// Whether a member of a cluster has stopped serving the region. A staged one is not yet in it.
bool has_left(const CallContext& daemon, const VersionedRegion& found) {
  return !daemon.catalog.is_served(*found.region) && !daemon.catalog.is_staged(*found.region);
}

// This follows each wait, after which the version may be one that no client must see.
void check_not_left(const CallContext& daemon, const VersionedRegion& found) {
  if (has_left(daemon, found)) {
    throw daemon.cluster->redirection(found.region->name());
  }
}

std::string give_claim(CallContext& daemon, const Peer& peer, const VersionedRegion& found,
                       const VersionedBacking::Claim& claim) {
  daemon.sessions.of(peer).add_claim(claim.token, found, {peer.identity.name, peer.address});
  const unsigned allowed = daemon.access.access(peer, *found.region);
  return encode(region::ClaimReply{claim.slot->id(), claim.token,
                                   daemon.catalog.describe(*found.region, allowed),
                                   claim.slot->capacity()});
}

}  // namespace

Reply hold(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::HoldRequest>();
  for (;; require_stage(call)) {
    const VersionedRegion found =
        find_versioned(daemon, *call.peer, request.target, ZAP_ACCESS_READ);
    daemon.sessions.of(*call.peer).check_room_for_claim();
    if (!found.region->is_moving()) {
      co_return give_claim(daemon, *call.peer, found, found.versions->hold(request.yields != 0));
    }
    co_await found.region->move_ended();
  }
}

Reply draft(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::DraftRequest>();
  const VersionedRegion found =
      find_versioned(daemon, *call.peer, request.turn.target, region::kReadWrite);
  daemon.sessions.of(*call.peer).check_room_for_claim();
  check_not_collected(found);
  const VersionedBacking::DraftRequest turn{
      [&] { return call.peer->is_logged_in() && call.is_awaited() && !has_left(daemon, found); },
      request.turn, time_in(request.turn, std::chrono::days(1)), request.lazy != 0};
  VersionedBacking::Claim claim;
  try {
    claim = co_await found.versions->draft(turn);
  } catch (const Failure& failure) {
    check_not_left(daemon, found);
    throw Failure(failure.status(), "{}{}", failure.what(),
                  failure.status() == ZAP_ERR_RESOURCE ? name_readers(*found.region) : "");
  }
  co_return give_claim(daemon, *call.peer, found, claim);
}

Reply renew(CallContext& daemon, Call& call) {
  const auto target = call.decode<region::Target>();
  const VersionedRegion found = find_versioned(daemon, *call.peer, target, region::kReadWrite);
  if (daemon.sessions.of(*call.peer).has_claim(found.versions->writer_of(target.slot))) {
    found.versions->renew();
  }
  co_return "";
}

Reply commit(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::CommitRequest>();
  const bool is_staged = daemon.catalog.find_staged(request.target, call.peer.get()) != nullptr;
  if (!is_staged) {
    daemon.access.check_served(request.target);  // first, so that the draft outlasts a pause
  }
  const VersionedRegion claim = daemon.sessions.of(*call.peer).take_claim(request.target);
  VersionedBacking& versions = *claim.versions;
  if (versions.source().is_collected) {
    versions.release(request.target.token);
    check_not_collected(claim);
  }
  const VersionedBacking::Commit what{{.length = request.length, .time_ms = region::unix_ms()},
                                      request.written};
  if (daemon.cluster == nullptr || daemon.catalog.is_staged(*claim.region)) {
    co_await versions.commit(request.target.token, what);
  } else {
    co_await daemon.cluster->commit(claim.region, request.target.token, what);
  }
  if (!versions.source().is_collected) {
    versions.set_source({});
  }
  co_return encode(versions.version());
}

Reply release(CallContext& daemon, Call& call) {
  daemon.sessions.release(*call.peer, call.decode<region::ReleaseRequest>());
  co_return "";
}

Reply watch(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::WaitRequest>();
  const VersionedRegion found = find_versioned(daemon, *call.peer, request.target, ZAP_ACCESS_READ);
  if (request.is_at(found.versions->version())) {
    const Time deadline = Clock::now() + time_in(request, std::chrono::minutes(1));
    const Outcome failure = co_await outcome_of(found.versions->watch(deadline));
    check_not_left(daemon, found);
    throw_if(failure);
  }
  co_return encode(found.versions->version());
}

Reply pull(CallContext& daemon, Call& call) {
  const auto request = call.decode<region::WaitRequest>();
  const VersionedRegion found = find_versioned(daemon, *call.peer, request.target, ZAP_ACCESS_READ);
  const Source& source = found.versions->source();
  const std::shared_ptr<Pull> next = daemon.collector.request_pull(*found.region);
  if (!next) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "cannot pull '{}': {}", request.target.name,
                  source.text.empty() ? "it is not collected" : source.stale_cause);
  }
  const Outcome failure =
      co_await outcome_of(next->wait(time_in(request, std::chrono::minutes(10))));
  if (failure) {
    const bool late = failure->status() == ZAP_ERR_TIMEOUT;
    throw Failure(late ? ZAP_ERR_TIMEOUT : ZAP_ERR_REMOTE_OPERATION, "cannot pull '{}': {}",
                  request.target.name,
                  late && !source.stale_cause.empty() ? source.stale_cause : failure->what());
  }
  co_return encode(found.versions->version());
}

}  // namespace libzap::daemon::handle
