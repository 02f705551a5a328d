// The calls for versioned regions and for producers.
#include "daemon/runtime/reserve.hpp"
#include "daemon/service/service.hpp"

namespace libzap::daemon {
namespace {

using region::decode;
using region::encode;

std::chrono::milliseconds time_in(const region::WaitRequest& request) {
  constexpr std::uint64_t kLongest = std::chrono::days(1) / std::chrono::milliseconds(1);
  return std::chrono::milliseconds(std::min(request.time_ms, kLongest));
}

void reply_with_version(Call& call, const Region& region, const Outcome& failure) {
  failure ? call.fail(*failure) : call.reply(encode(region.versions->version()));
}

// The region in which the peer has that claim, which it then has no more.
Store::RegionPtr take_claim(Peer& peer, const region::Target& target) {
  const auto claim = peer.claims.extract(target.token);
  if (!claim || !claim.mapped()->versions->is_claimed(target.token)) {
    throw region::lapsed(target.name);
  }
  return claim.mapped();
}

void check_not_collected(const Region& region) {
  if (region.feed != nullptr) {
    throw Failure(ZAP_ERR_BUSY, "'{}' is collected from {}, and so takes no other writer",
                  region.name(), region.source);
  }
}

void check_room_for_claim(const Peer& peer) {
  constexpr std::size_t kMost = 1024;
  if (peer.claims.size() >= kMost) {
    throw Failure(ZAP_ERR_RESOURCE, "a connection can have at most {} holds and drafts", kMost);
  }
}

}  // namespace

Store::RegionPtr Service::find_versioned(Peer& peer, const region::Target& target,
                                         unsigned needed) {
  RegionPtr region = find(peer, target, needed);
  if (!region->versions) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "'{}' is not versioned", target.name);
  }
  peer.opened[target.name] |= needed;
  return region;
}

// Anyone who may read may read any slot, as only a checksum says what is in it.
zap_map_t Service::map_of_versions(const Peer& peer, const Region& region,
                                   const region::Target& target, unsigned access) {
  const Versions& versions = *region.versions;
  if (target.slot == 0) {
    return versions.head().map(ZAP_ACCESS_READ);
  }
  const Versions::Slot slot = versions.slot(target.slot);
  if (!slot ||
      (access == cli::kReadWrite && !peer.claims.contains(versions.writer_of(target.slot))) ||
      (target.token != 0 &&
       !(peer.claims.contains(target.token) && versions.is_claimed(target.token)))) {
    throw region::lapsed(target.name);
  }
  return slot->map(access);
}

void Service::grant(Call& call, const RegionPtr& region, const Versions::Claim& claim) {
  call.peer->claims[claim.token] = region;
  call.reply(encode(region::ClaimReply{claim.slot->id(), claim.token,
                                       store_.describe(*region, access(*call.peer, *region))}));
}

void Service::hold(const CallPtr& call) {
  const RegionPtr region =
      find_versioned(*call->peer, decode<region::Target>(call->argument), ZAP_ACCESS_READ);
  check_room_for_claim(*call->peer);
  if (!waits_for_move(call, *region)) {
    grant(*call, region, region->versions->hold());
  }
}

void Service::draft(const CallPtr& call) {
  const auto request = decode<region::WaitRequest>(call->argument);
  const RegionPtr region = find_versioned(*call->peer, request.target, cli::kReadWrite);
  check_room_for_claim(*call->peer);
  check_not_collected(*region);
  const auto granted = [this, call, region](const Outcome& refusal, const Versions::Claim& claim) {
    refusal ? call->fail(*refusal) : grant(*call, region, claim);
  };
  const auto is_wanted = [call] {
    return call->peer->stage == Peer::Stage::kIn && call->is_awaited();
  };
  region->versions->queue({granted, is_wanted, request, time_in(request)});
}

void Service::renew(const CallPtr& call) {
  const auto target = decode<region::Target>(call->argument);
  Versions& versions = *find_versioned(*call->peer, target, cli::kReadWrite)->versions;
  if (call->peer->claims.contains(versions.writer_of(target.slot))) {
    versions.renew();
  }
  call->reply();
}

void Service::commit(const CallPtr& call) {
  const auto request = decode<region::CommitRequest>(call->argument);
  const RegionPtr region = take_claim(*call->peer, request.target);
  const auto done = [call, region, token = request.target.token](const Outcome& failure) {
    if (!failure && region->feed == nullptr) {
      region->source.clear();
      region->stale_cause.clear();
    }
    reply_with_version(*call, *region, failure);
    region->versions->release(token);  // if no commit has ended it
  };
  if (const Outcome refusal = outcome_of([&] { check_not_collected(*region); })) {
    done(refusal);
    return;
  }
  region->versions->commit(request.target.token,
                           {.length = request.length, .time_ms = region::unix_ms()}, false, done);
}

void Service::release(const CallPtr& call) {
  const auto target = decode<region::Target>(call->argument);
  take_claim(*call->peer, target)->versions->release(target.token);
  call->reply();
}

void Service::watch(const CallPtr& call) {
  const auto request = decode<region::WaitRequest>(call->argument);
  const RegionPtr region = find_versioned(*call->peer, request.target, ZAP_ACCESS_READ);
  if (!request.is_at(region->versions->version())) {
    reply_with_version(*call, *region, {});
    return;
  }
  const auto wait = std::min<std::chrono::milliseconds>(time_in(request), std::chrono::minutes(1));
  region->versions->watchers().add(wait, [call, &watched = *region](const Outcome& end) {
    reply_with_version(*call, watched, end && end->status() == ZAP_ERR_TIMEOUT ? Outcome() : end);
  });
}

void Service::pull(const CallPtr& call) {
  const auto request = decode<region::WaitRequest>(call->argument);
  const RegionPtr region = find_versioned(*call->peer, request.target, ZAP_ACCESS_READ);
  const auto refusal = [name = region->name()](zap_err_t status, const std::string& cause) {
    return Failure(status == ZAP_ERR_TIMEOUT ? status : ZAP_ERR_REMOTE_OPERATION,
                   "cannot pull '{}': {}", name, cause);
  };
  if (region->feed == nullptr) {
    throw refusal(ZAP_ERR_OK, region->source.empty() ? "it is not collected" : region->stale_cause);
  }
  const auto wait = std::min<std::chrono::milliseconds>(time_in(request), std::chrono::minutes(10));
  region->feed->demand(wait, [call, &pulled = *region, refusal](const Outcome& failure) {
    if (failure) {
      const bool late = failure->status() == ZAP_ERR_TIMEOUT && !pulled.stale_cause.empty();
      call->fail(refusal(failure->status(), late ? pulled.stale_cause : failure->what()));
    } else {
      reply_with_version(*call, pulled, {});
    }
  });
}

void Service::publish(const CallPtr& call) {
  Peer& peer = *call->peer;
  const auto offer = decode<region::PublishRequest>(call->argument);
  region::check_name(offer.name, "a region's name");
  if (access_to(peer, offer.name) != cli::kReadWrite) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: {} may not write '{}'",
                  peer.identity.name, offer.name);
  }
  require_writable();
  reserve::require();
  const bool was_open = !peer.opened.emplace(offer.name, 0).second;
  peer.opened[offer.name] |= cli::kReadWrite;  // from now, so that a reload meanwhile sees it
  collector_.publish(call, offer, [call, was_open, name = offer.name](const Outcome& failure) {
    if (failure && !was_open && !call->peer->published.contains(name)) {
      call->peer->opened.erase(name);
    }
    failure ? call->fail(*failure) : call->reply();
  });
}

}  // namespace libzap::daemon
