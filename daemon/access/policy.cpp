#include "daemon/access/policy.hpp"

#include <algorithm>

#include "protocol/automatic_key.hpp"

namespace libzap::daemon {

Policy::Policy(const Config& config)
    : auth_(config.auth), open_(config.open), own_users_(region::own_users()) {
  if (auth_) {
    proofs_.emplace(config, *auth_);
    spaces_ = config.spaces;
    keys_ = std::move(auth_->keys);
  } else if (config.automatic_key) {
    keys_[std::string(region::kOwner)].push_back(*config.automatic_key);
  }
  for (const auto& [name, keys] : keys_) {
    for (const region::Key& key : keys) {
      fingerprints_.emplace(name, key.fingerprint());
    }
  }
}

std::span<const region::Key> Policy::keys_of(const std::string& name) const {
  const auto found = keys_.find(name);
  return found == keys_.end() ? std::span<const region::Key>() : found->second;
}

bool Policy::asks_for_automatic_key(const Identity& who) const {
  return !auth_ && !keys_.empty() && !is_admin(who);
}

bool Policy::is_limited_to_default(const Identity& who) const {
  return !auth_ && !open_ && !is_admin(who);
}

bool Policy::is_current(const Identity& who) const {
  if (who.kind == Identity::Kind::kKey) {
    return fingerprints_.contains({who.name, who.key});
  }
  return who.kind != Identity::Kind::kAnonymous || (auth_ && auth_->anonymous);
}

// If anonymous access is allowed, a named client also gets the rights of anonymous clients.
bool Policy::is_listed(const Identity& who, const std::vector<std::string>& patterns) const {
  const Identity nobody;
  return !patterns.empty() && is_current(who) &&
         std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return who.matches(pattern) || (is_current(nobody) && nobody.matches(pattern));
         });
}

bool Policy::may_log_in_without_rights(const Identity& who) const {
  if (!auth_) {
    return who.kind != Identity::Kind::kKey || is_current(who);
  }
  const auto reads = [&](const Space& space) { return is_listed(who, space.readers); };
  return may_manage_any(who) || std::ranges::any_of(spaces_, reads) ||
         (is_current(who) && (who.kind == Identity::Kind::kKey || auth_->anonymous));
}

bool Policy::is_admin(const Identity& who) const {
  if (auth_) {
    return is_listed(who, auth_->admins);
  }
  return (who.kind == Identity::Kind::kKey && is_current(who)) ||
         (who.kind == Identity::Kind::kUser && own_users_.contains(who.name)) ||
         (open_ && who.local);
}

const Space* Policy::space_for(const std::string& name) const {
  const Space* space = space_of(spaces_, name);
  return space == nullptr || space->owners.empty() ? nullptr : space;
}

bool Policy::may_manage(const Identity& who, const std::string& name) const {
  const Space* space = space_for(name);
  return is_admin(who) || (space != nullptr && is_listed(who, space->owners));
}

bool Policy::may_manage_any(const Identity& who) const {
  return is_admin(who) || std::ranges::any_of(spaces_, [&](const Space& space) {
           return is_listed(who, space.owners);
         });
}

std::string Policy::session_owner(const Identity& who) const {
  return auth_ || is_limited_to_default(who) ? who.name : std::string(region::kOwner);
}

unsigned Policy::access(const Identity& who, const std::string& name,
                        const region::Rights& rights) const {
  if (!auth_) {
    return is_limited_to_default(who) && name != kDefaultRegion ? 0 : region::kReadWrite;
  }
  if (may_manage(who, name) || is_listed(who, rights.writers)) {
    return region::kReadWrite;
  }
  const Space* space = space_of(spaces_, name);
  return is_listed(who, rights.readers) || (space != nullptr && is_listed(who, space->readers))
             ? ZAP_ACCESS_READ
             : ZAP_ACCESS_NONE;
}

}  // namespace libzap::daemon
