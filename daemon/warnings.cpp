#include "daemon/warnings.hpp"

#include <set>

#include "daemon/access/proofs.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {
namespace {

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
  for (const std::string& url :
       config.cluster ? config.cluster->etcd : std::vector<std::string>()) {
    if (const std::string host = host_in(url); url.starts_with("http:") &&
                                               !host.starts_with("127.") && host != "::1" &&
                                               host != "localhost") {
      log::warn("etcd has no TLS, so whoever can reach {} can take over the cluster's regions",
                url);
      break;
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
