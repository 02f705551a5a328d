#include "daemon/warnings.hpp"

#include <algorithm>
#include <set>

#include "cli/address.hpp"
#include "daemon/config/identity.hpp"
#include "daemon/peers/listeners.hpp"
#include "daemon/store/disk/state_folder.hpp"
#include "support/units.hpp"
#include "support/users.hpp"

namespace libzap::daemon {
namespace {

using Patterns = std::vector<std::string>;

// The ways in which this configuration lets a client prove who it is.
class Proofs {
 public:
  Proofs(const Config& config, const Auth& auth) : auth_(auth) {
    for (const Setting& written : config.listen) {
      const cli::Address address(config.complete(written.text));
      has_users_ = has_users_ || address.can(ZAP_CAP_DIRECT);
      has_certificates_ = has_certificates_ || Listeners::names_by_certificate(address);
    }
  }

  // Why no client can match the pattern, or "" if one can.
  [[nodiscard]] std::string obstacle(const std::string& pattern) const {
    constexpr std::string_view kUser = "user:";
    if (pattern == Identity().name) {
      return auth_.anonymous ? "" : "auth lacks 'anonymous: true'";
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
    const auto matches = [&](const auto& key) {
      return Identity{Identity::Kind::kKey, key.first}.matches(pattern);
    };
    return has_certificates_ || std::ranges::any_of(auth_.keys, matches) ||
                   (pattern == "*" && (has_users_ || auth_.anonymous))
               ? ""
               : "no key has that name, and no tls listener has a ca";
  }

  [[nodiscard]] bool allow_any(const Patterns& patterns) const {
    return std::ranges::any_of(patterns, [&](const auto& each) { return obstacle(each).empty(); });
  }

  void check(const std::string& place, const Patterns& patterns) const {
    for (const std::string& pattern : patterns) {
      if (const std::string cause = obstacle(pattern); !cause.empty()) {
        log::warn("{} names '{}', which no client can prove to be: {}", place, pattern, cause);
      }
    }
  }

  void check(const std::string& place, const region::Rights& rights) const {
    check(place, rights.readers);
    check(place, rights.writers);
  }

 private:
  const Auth& auth_;
  bool has_users_ = false;
  bool has_certificates_ = false;
};

void check_identities(const Config& config, const Auth& auth, const Proofs& proofs) {
  proofs.check("auth.admins", auth.admins);
  for (const Declaration& each : config.regions) {
    proofs.check(fmt::format("{}: the region '{}'", each.origin.text, each.name), each.rights);
  }
  for (const Rule& rule : config.rules) {
    proofs.check(fmt::format("the publish rule '{}'", rule.pattern), rule.rights);
  }
  for (const Space& space : config.spaces) {
    proofs.check(fmt::format("the space '{}'", space.pattern), {space.readers, space.owners});
  }
  for (const Collection& entry : config.collect) {
    proofs.check("the entry that collects " + entry.title(), entry.readers);
  }
}

}  // namespace

void warn_of_likely_mistakes(const Config& config, const std::vector<Checkpoint>& stored) {
  std::set<std::string> declared;
  for (const Declaration& each : config.regions) {
    declared.insert(each.name);
    if (!config.auth && !each.rights.empty()) {
      log::warn("{}: without an auth section, 'read' and 'write' have no effect", each.origin.text);
    }
  }
  for (const Space& space : config.spaces) {
    if (!config.auth && !(space.owners.empty() && space.readers.empty())) {
      log::warn("the space '{}': without an auth section, 'owners' and 'read' have no effect",
                space.pattern);
    }
  }
  std::optional<Proofs> proofs;
  bool has_admin = true;
  if (config.auth) {
    check_identities(config, *config.auth, proofs.emplace(config, *config.auth));
    has_admin = proofs->allow_any(config.auth->admins);
  }
  for (const Checkpoint& header : stored) {
    const std::string& name = header.spec.name;
    const region::Rights& rights = header.spec.rights;
    if (declared.contains(name)) {
      continue;
    }
    const std::string file = StateFolder(config.state_dir.text).file_of(name);
    if (proofs) {
      proofs->check(fmt::format("the stored region '{}'", name), rights);
    }
    if (proofs && !has_admin && space_of(config.spaces, name) == nullptr &&
        !proofs->allow_any(rights.readers) && !proofs->allow_any(rights.writers)) {
      log::warn("the checkpoint '{}' is orphaned: '{}' is not declared, and no client can reach it",
                file, name);
    } else if (header.was_declared != 0) {
      log::warn(
          "the checkpoint '{}' is orphaned: '{}' is no longer declared, and so is for admins "
          "alone; declare it again, or remove it with zapctl rm",
          file, name);
    }
  }
}

}  // namespace libzap::daemon
