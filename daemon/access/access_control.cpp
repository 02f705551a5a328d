#include "daemon/access/access_control.hpp"

#include <algorithm>

#include "protocol/automatic_key.hpp"

namespace libzap::daemon {

void AccessControl::configure(const Config& config) {
  policy_ = Policy(config);
  feed_rights_ = FeedRights(config);
}

unsigned AccessControl::access(const Peer& peer, const Region& region) const {
  return peer.listener.trusted ? policy_.access(peer.identity, region.name(), region.rights()) : 0;
}

unsigned AccessControl::access(const Peer& peer, const std::string& name) const {
  const RegionPtr region = catalog_.find(name);
  return region ? access(peer, *region)
                : policy_.access(peer.identity, name, feed_rights_.of(name, {}));
}

bool AccessControl::may_enter(const Peer& peer) const {
  if (peer.plain) {
    return access(peer, kDefaultRegion) != 0;
  }
  if (!peer.listener.trusted || policy_.may_log_in_without_rights(peer.identity)) {
    return peer.listener.trusted;
  }
  const auto grants = [&](const region::Rights& rights) {
    return policy_.access(peer.identity, "", rights) != 0;
  };
  if (peer.identity.kind == Identity::Kind::kAnonymous) {
    return false;
  }
  bool is_named = std::ranges::any_of(feed_rights_.producer_rules(), grants, &Rule::rights);
  catalog_.visit_after("", [&](const RegionPtr& region) {
    is_named = is_named || (!region->rights().empty() && grants(region->rights()));
    return !is_named;
  });
  return is_named || (catalog_.registry() != nullptr && catalog_.registry()->has_rights(grants));
}

RegionPtr AccessControl::find(const Peer& peer, const region::Target& target,
                              unsigned needed) const {
  region::check_name(target.name, "a region's name");
  const auto denial = [&] {
    return Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: {} may not {} '{}'",
                   peer.identity.name, needed == ZAP_ACCESS_READ ? "read" : "write", target.name);
  };
  if (policy_.is_limited_to_default(peer.identity) && target.name != kDefaultRegion) {
    throw denial();  // whether or not there is such a region
  }
  RegionPtr region = catalog_.find_staged(target, &peer);
  if (!region) {
    check_served(target);
    region = catalog_.find(target.name);
  }
  if (target.id != 0 && (!region || region->id() != target.id)) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been {} since it was opened",
                  target.name, region ? "made anew, or smaller," : "removed or renamed");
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

void AccessControl::check_served(const region::Target& target) const {
  if (const Registry* registry = catalog_.registry()) {
    const RegionPtr region = catalog_.find(target.name);
    if (!region || !catalog_.is_served(*region, target.shard)) {
      throw registry->redirection(target.name);
    }
  }
}

void AccessControl::require_writable() const {
  if (read_only_) {
    throw Failure(ZAP_ERR_BUSY,
                  "the daemon is stopping, and serves only reads until it can write its last "
                  "checkpoints; see zapctl status");
  }
}

void AccessControl::require_manager(const Peer& peer, const std::string& name,
                                    std::string_view action) const {
  region::check_name(name, "a region's name");
  if (policy_.may_manage(peer.identity, name)) {
    return;
  }
  if (const Space* space = policy_.space_for(name)) {
    throw Failure(
        ZAP_ERR_REMOTE_PERMISSION,
        "access denied: only admins and the owners of '{}' may {} there, and {} is not one",
        space->pattern, action, peer.text());
  }
  require_manager_of_any(peer, action);
  throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                "access denied: {} may {} only in its own spaces, and '{}' is in none of them",
                peer.identity.name, action, name);
}

void AccessControl::require_manager_of_any(const Peer& peer, std::string_view action) const {
  if (!policy_.may_manage_any(peer.identity)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "access denied: only {} may {}, and {} is not one",
                  policy_.is_open() ? "clients on the daemon's host" : "admins", action,
                  peer.text());
  }
}

region::Description AccessControl::describe_in_full(const Region& region,
                                                    const Identity& asker) const {
  constexpr std::size_t kMostClients = 100;
  region::Description description =
      catalog_.describe(region, policy_.access(asker, region.name(), region.rights()));
  description.size = std::max(description.size, description.whole_size);
  description.owner = region.owner();
  description.rights = region.rights();
  std::vector<region::Use>& clients = description.clients = region.clients();
  if (!policy_.is_open() && !policy_.may_manage(asker, region.name())) {
    std::erase_if(clients, [&](const region::Use& use) { return use.identity != asker.name; });
  }
  std::ranges::sort(clients, {}, [](const region::Use& use) {
    return std::tuple<bool, std::string_view, std::string_view>(use.holds + use.drafts == 0,
                                                                use.identity, use.address);
  });
  clients.resize(std::min(clients.size(), kMostClients));
  const zap_traffic traffic = region.backing().traffic();
  description.read_bytes = traffic.read_bytes;
  description.written_bytes = traffic.written_bytes;
  return description;
}

Failure AccessControl::with_remedy(const Peer& peer, const Failure& denial) const {
  if (!peer.is_logged_in() || !policy_.is_limited_to_default(peer.identity)) {
    return denial;
  }
  if (policy_.keys_of(std::string(region::kOwner)).empty()) {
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
          denial.what(), peer.login.has_other_key ? "another key" : "none"};
}

void AccessControl::record_grant(Peer& peer, Region& region, unsigned access) {
  peer.opened[region.name()] |= access;
  if (peer.listener.direct) {
    region.note_direct_access({peer.identity, access});
  }
}

bool AccessControl::keeps_rights(const Peer& peer) const {
  return may_enter(peer) && std::ranges::all_of(peer.opened, [&](const auto& opened) {
           return (opened.second & ~access(peer, opened.first)) == 0;
         });
}

bool AccessControl::must_move(const Region& region) const {
  return std::ranges::any_of(region.direct_accesses(), [&](const Region::DirectAccess& had) {
    return (had.access & ~policy_.access(had.who, region.name(), region.rights())) != 0;
  });
}

}  // namespace libzap::daemon
