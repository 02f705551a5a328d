#include "daemon/access/proofs.hpp"

#include <algorithm>

#include "cli/address.hpp"
#include "daemon/config/identity.hpp"
#include "daemon/peers/listeners.hpp"
#include "support/units.hpp"
#include "support/users.hpp"

namespace libzap::daemon {

Proofs::Proofs(const Config& config, const Auth& auth) : has_anonymous_(auth.anonymous) {
  for (const auto& [name, keys] : auth.keys) {
    key_names_.push_back(name);
  }
  for (const Setting& written : config.listen) {
    const cli::Address address(config.complete(written.text));
    has_users_ = has_users_ || address.can(ZAP_CAP_DIRECT);
    has_certificates_ = has_certificates_ || Listeners::names_by_certificate(address);
  }
}

std::string Proofs::obstacle(const std::string& pattern) const {
  constexpr std::string_view kUser = "user:";
  if (pattern == Identity().name) {
    return has_anonymous_ ? "" : "auth lacks 'anonymous: true'";
  }
  if (pattern.starts_with(kUser)) {
    const std::string name = pattern.substr(kUser.size());
    if (!has_users_) {
      return "only shm names users, and nothing listens on it";
    }
    return name.find_first_of("*?[") != std::string::npos || parse_number(name) || find_user(name)
               ? ""
               : "this host has no such user";
  }
  const auto matches = [&](const std::string& name) {
    return Identity{Identity::Kind::kKey, name}.matches(pattern);
  };
  return has_certificates_ || std::ranges::any_of(key_names_, matches) ||
                 (pattern == "*" && (has_users_ || has_anonymous_))
             ? ""
             : "no key has that name, and no tls listener has a ca";
}

bool Proofs::allow_any(const Patterns& patterns) const {
  return std::ranges::any_of(patterns, [&](const auto& each) { return obstacle(each).empty(); });
}

void Proofs::check(const std::string& place, const Patterns& patterns) const {
  for (const std::string& pattern : patterns) {
    if (const std::string cause = obstacle(pattern); !cause.empty()) {
      log::warn("{} names '{}', which no client can prove to be: {}", place, pattern, cause);
    }
  }
}

void Proofs::check(const std::string& place, const region::Rights& rights) const {
  check(place, rights.readers);
  check(place, rights.writers);
}

}  // namespace libzap::daemon
