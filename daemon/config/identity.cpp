#include "daemon/config/identity.hpp"

#include <fnmatch.h>

namespace libzap::daemon {
namespace {

constexpr std::string_view kUserPrefix = "user:";

bool is_reserved(const std::string& name) {
  return name == Identity().name || name.starts_with(kUserPrefix);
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

// A pattern that is meant for keys and certificates, such as "a*", must not let in anyone else.
bool Identity::matches(const std::string& pattern) const {
  if (pattern == "*" || pattern == name) {
    return true;
  }
  return kind != Kind::kAnonymous && pattern.starts_with(kUserPrefix) == (kind == Kind::kUser) &&
         fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace libzap::daemon
