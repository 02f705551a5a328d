// Taking calls, and those that any region has.
#include "daemon/runtime/reserve.hpp"
#include "daemon/service/service.hpp"
#include "protocol/automatic_key.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using region::decode;
using region::encode;
using region::Method;

Peer::Stage stage_for(Method method) {
  if (method == Method::kHello) {
    return Peer::Stage::kNew;
  }
  return method == Method::kProve ? Peer::Stage::kChallenged : Peer::Stage::kIn;
}

void check_spec(const region::Spec& spec) {
  region::check_name(spec.name, "a region's name");
  if (spec.size == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "a region must have at least 1 byte");
  }
  if ((spec.flags & ~std::uint64_t{ZAP_REGION_PERSIST | ZAP_REGION_VERSIONED}) != 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "the daemon does not know the flags {:#x}", spec.flags);
  }
  for (const auto* patterns : {&spec.rights.readers, &spec.rights.writers}) {
    for (const std::string& pattern : *patterns) {
      region::check_name(pattern, "an identity");
    }
  }
}

}  // namespace

void Service::on_call(const CallPtr& call) {
  meters_.calls.add();
  carry_out(call);
}

void Service::carry_out(const CallPtr& call) {
  if (!call->is_awaited()) {
    return;
  }
  if (const Outcome failure = outcome_of([&] { dispatch(call); })) {
    if (failure->status() == ZAP_ERR_REMOTE_PERMISSION) {
      meters_.denials.add();
      log::warn("{}: {}", call->peer->address, failure->what());
      call->fail(with_remedy(*call->peer, *failure));
    } else {
      call->fail(*failure);
    }
  }
}

Failure Service::with_remedy(const Peer& peer, const Failure& denial) const {
  if (peer.stage != Peer::Stage::kIn || !policy_.is_stranger(peer.identity)) {
    return denial;
  }
  if (policy_.key_of(std::string(region::kOwner)) == nullptr) {
    return {denial.status(),
            "{}. The daemon could not store or load its key, so only its own user on shm gets past "
            "'default'; mend the cause that its log names, or start it with an auth section or "
            "--open",
            denial.what()};
  }
  return {denial.status(),
          "{}. Only the daemon's own user gets past 'default', by the key in that user's "
          "~/.config/zap/key, and this client has {}; copy that file, or start zapd with an auth "
          "section or --open",
          denial.what(), peer.has_other_key ? "another key" : "none"};
}

void Service::dispatch(const CallPtr& call) {
  const Peer& peer = *call->peer;
  if (peer.stage == Peer::Stage::kOut && zap_ep_connected(peer.ep.get()) == 0) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon has dropped this connection");
  }
  if (peer.stage != stage_for(call->method)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: a client must log in first, and once");
  }
  switch (call->method) {
    case Method::kHello:
      greet(call);
      break;
    case Method::kProve:
      check_proof(call);
      break;
    case Method::kPing:
      call->reply();
      break;
    case Method::kList:
      list(call);
      break;
    case Method::kStat:
      stat(call);
      break;
    case Method::kOpen:
      open(call);
      break;
    case Method::kCreate:
      create(call);
      break;
    case Method::kRemove:
      remove(call);
      break;
    case Method::kSync:
      sync(call);
      break;
    case Method::kStatus:
      call->reply(status_(peer.identity));
      break;
    case Method::kHold:
      hold(call);
      break;
    case Method::kDraft:
      draft(call);
      break;
    case Method::kRenew:
      renew(call);
      break;
    case Method::kCommit:
      commit(call);
      break;
    case Method::kRelease:
      release(call);
      break;
    case Method::kWatch:
      watch(call);
      break;
    case Method::kPull:
      pull(call);
      break;
    case Method::kPublish:
      publish(call);
      break;
    case Method::kNotify:
      collector_.notify(peer, decode<region::Target>(call->argument).name);
      call->reply();
      break;
    case Method::kWithdraw:
      collector_.withdraw(*call->peer, decode<region::Target>(call->argument).name,
                          "its producer has withdrawn it");
      call->reply();
      break;
  }
}

bool Service::waits_for_move(const CallPtr& call, Region& region) {
  if (region.moving) {
    region.after_move.emplace_back([this, call] { carry_out(call); });
  }
  return region.moving;
}

Store::RegionPtr Service::find(const Peer& peer, const region::Target& target,
                               unsigned needed) const {
  region::check_name(target.name, "a region's name");
  const auto denial = [&] {
    return Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: {} may not {} '{}'",
                   peer.identity.name, needed == ZAP_ACCESS_READ ? "read" : "write", target.name);
  };
  if (policy_.is_stranger(peer.identity) && target.name != kDefaultRegion) {
    throw denial();  // whether or not there is such a region
  }
  RegionPtr region = store_.find(target.name);
  if (target.id != 0 && (!region || region->head.id != target.id)) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been {} since it was opened",
                  target.name, region ? "made anew" : "removed");
  }
  if (!region) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "there is no region '{}'", target.name);
  }
  if ((access(peer, *region) & needed) != needed) {
    throw denial();
  }
  if ((needed & ZAP_ACCESS_WRITE) != 0) {
    require_writable();
  }
  return region;
}

void Service::require_writable() const {
  if (read_only_) {
    throw Failure(ZAP_ERR_BUSY,
                  "the daemon is stopping, and serves only reads until it can write its last "
                  "checkpoints; see zapctl status");
  }
}

void Service::require_admin(const Peer& peer) const {
  if (!policy_.is_admin(peer.identity)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                  "access denied: only {} may create or remove regions, and {} is not one",
                  policy_.is_open() ? "clients on the daemon's host" : "admins", peer.text());
  }
}

void Service::list(const CallPtr& call) const {
  std::vector<region::Record> records;
  for (const RegionPtr& region : store_.list()) {
    if (const unsigned allowed = access(*call->peer, *region); allowed != 0) {
      records.push_back(store_.describe(*region, allowed));
    }
  }
  call->reply(encode(records));
}

void Service::stat(const CallPtr& call) const {
  const RegionPtr region =
      find(*call->peer, decode<region::Target>(call->argument), ZAP_ACCESS_READ);
  call->reply(encode(store_.describe(*region, access(*call->peer, *region))));
}

void Service::open(const CallPtr& call) {
  Peer& peer = *call->peer;
  const auto opening = decode<region::OpenRequest>(call->argument);
  const unsigned wanted =
      (opening.access & ZAP_ACCESS_WRITE) != 0 ? cli::kReadWrite : unsigned{ZAP_ACCESS_READ};
  const RegionPtr region = find(peer, opening.target, wanted);
  if (waits_for_move(call, *region)) {
    return;
  }
  zap_map_t map = region->versions ? map_of_versions(peer, *region, opening.target, wanted)
                                   : region->placement->map(wanted);
  if (map != std::exchange(call->registered, nullptr) && Registrar::is_needed(peer, map)) {
    registrar_.run(call->peer, map, ZAP_USE_SHARE, [this, call, map](const Outcome& failure) {
      call->registered = map;
      failure ? call->fail(*failure) : carry_out(call);
    });
    return;
  }
  record_grant(peer, *region, wanted);
  call->share(map, encode(opening.ticket));
  call->reply(encode(store_.describe(*region, access(peer, *region))));
}

void Service::create(const CallPtr& call) {
  require_admin(*call->peer);
  const auto spec = decode<region::Spec>(call->argument);
  check_spec(spec);
  require_writable();
  reserve::require();
  store_.create(spec, [call, name = spec.name, size = spec.size](const Outcome& failure) {
    if (failure) {
      call->fail(*failure);
      return;
    }
    log::info("{} created '{}', of {}", call->peer->text(), name, format_size(size));
    call->reply();
  });
}

void Service::remove(const CallPtr& call) {
  require_admin(*call->peer);
  const RegionPtr region = find(*call->peer, decode<region::Target>(call->argument), 0);
  store_.remove(region, [this, call, name = region->name()](const Outcome& failure) {
    if (failure) {
      call->fail(*failure);
      return;
    }
    for (const PeerPtr& peer : peers_) {
      peer->opened.erase(name);
    }
    log::info("{} removed '{}'", call->peer->text(), name);
    call->reply();
  });
}

void Service::sync(const CallPtr& call) {
  const RegionPtr region =
      find(*call->peer, decode<region::Target>(call->argument), cli::kReadWrite);
  store_.sync(region, [this, call, region](const Outcome& failure) {
    failure ? call->fail(*failure) : call->reply(encode(store_.describe(*region, cli::kReadWrite)));
  });
}

}  // namespace libzap::daemon
