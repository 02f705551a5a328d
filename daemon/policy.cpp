#include "daemon/policy.hpp"

#include <algorithm>

#include "cli/handles.hpp"

namespace libzap::daemon {

const region::Key* Policy::key_of(const std::string& name) const {
  return auth_ && auth_->keys.contains(name) ? &auth_->keys.at(name) : nullptr;
}

bool Policy::is_current(const Identity& who) const {
  if (who.kind == Identity::Kind::kKey) {
    const region::Key* key = key_of(who.name);
    return key != nullptr && *key == who.key;
  }
  return who.kind != Identity::Kind::kAnonymous || (auth_ && auth_->anonymous);
}

// Whoever could have come anonymously loses nothing by giving a name.
bool Policy::is_listed(const Identity& who, const std::vector<std::string>& patterns) const {
  const Identity nobody;
  return is_current(who) && std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return who.matches(pattern) || (is_current(nobody) && nobody.matches(pattern));
         });
}

bool Policy::welcomes(const Identity& who) const {
  return !auth_ || is_admin(who) ||
         (is_current(who) && (who.kind == Identity::Kind::kKey || auth_->anonymous));
}

bool Policy::is_admin(const Identity& who) const {
  return auth_ ? is_listed(who, auth_->admins) : who.local;
}

unsigned Policy::access(const Identity& who, const region::Rights& rights) const {
  if (!auth_ || is_admin(who) || is_listed(who, rights.writers)) {
    return cli::kReadWrite;
  }
  return is_listed(who, rights.readers) ? ZAP_ACCESS_READ : ZAP_ACCESS_NONE;
}

}  // namespace libzap::daemon
