#include "daemon/access/policy.hpp"

#include <algorithm>

#include "protocol/automatic_key.hpp"

namespace libzap::daemon {

Policy::Policy(const Config& config)
    : auth_(config.auth),
      open_(config.open),
      automatic_key_(config.automatic_key),
      own_users_(region::own_users()) {}

const region::Key* Policy::key_of(const std::string& name) const {
  if (!auth_) {
    return name == region::kOwner && automatic_key_ ? &*automatic_key_ : nullptr;
  }
  return auth_->keys.contains(name) ? &auth_->keys.at(name) : nullptr;
}

bool Policy::asks_for_automatic_key(const Identity& who) const {
  return automatic_key_ && !is_admin(who);
}

bool Policy::is_limited_to_default(const Identity& who) const {
  return !auth_ && !open_ && !is_admin(who);
}

bool Policy::is_current(const Identity& who) const {
  if (who.kind == Identity::Kind::kKey) {
    const region::Key* key = key_of(who.name);
    return key != nullptr && *key == who.key;
  }
  return who.kind != Identity::Kind::kAnonymous || (auth_ && auth_->anonymous);
}

// If anonymous access is allowed, a named client also gets the rights of anonymous clients.
bool Policy::is_listed(const Identity& who, const std::vector<std::string>& patterns) const {
  const Identity nobody;
  return is_current(who) && std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return who.matches(pattern) || (is_current(nobody) && nobody.matches(pattern));
         });
}

bool Policy::may_log_in_without_rights(const Identity& who) const {
  if (!auth_) {
    return who.kind != Identity::Kind::kKey || is_current(who);
  }
  return is_admin(who) ||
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

std::string Policy::session_owner(const Identity& who) const {
  return auth_ || is_limited_to_default(who) ? who.name : std::string(region::kOwner);
}

unsigned Policy::access(const Identity& who, const std::string& name,
                        const region::Rights& rights) const {
  if (!auth_) {
    return is_limited_to_default(who) && name != kDefaultRegion ? 0 : region::kReadWrite;
  }
  if (is_admin(who) || is_listed(who, rights.writers)) {
    return region::kReadWrite;
  }
  return is_listed(who, rights.readers) ? ZAP_ACCESS_READ : ZAP_ACCESS_NONE;
}

}  // namespace libzap::daemon
