#include "daemon/policy.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "cli/handles.hpp"

namespace libzap::daemon {
namespace {

constexpr std::string_view kUserPrefix = "user:";

bool is_reserved(const std::string& name) {
  return name == Identity().name || name.starts_with(kUserPrefix);
}

// A pattern that is meant for keys and certificates, such as "a*", must not let in anyone else.
bool matches(const Identity& who, const std::string& pattern) {
  if (pattern == "*" || pattern == who.name) {
    return true;
  }
  return who.kind != Identity::Kind::kAnonymous &&
         pattern.starts_with(kUserPrefix) == (who.kind == Identity::Kind::kUser) &&
         fnmatch(pattern.c_str(), who.name.c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace

void Identity::check_name(const std::string& name) {
  region::check_name(name, "an identity");
  if (is_reserved(name)) {
    throw Failure(ZAP_ERR_PARAMETER, "no key can be named 'anonymous' or 'user:...'");
  }
}

Identity Identity::of_transport(const std::string& name, bool on_shm, bool local) {
  if (on_shm && name.starts_with(kUserPrefix)) {
    return {Kind::kUser, name, true};
  }
  return name.empty() || is_reserved(name) ? Identity{.local = local}
                                           : Identity{Kind::kCertificate, name, local};
}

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
           return matches(who, pattern) || (is_current(nobody) && matches(nobody, pattern));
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
