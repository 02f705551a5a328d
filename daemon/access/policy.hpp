// Who may do what: zap-security(7).
#pragma once

#include <set>

#include "daemon/access/proofs.hpp"
#include "daemon/config/identity.hpp"

namespace libzap::daemon {

// The rules of one configuration. It knows nothing of regions or connections.
class Policy {
 public:
  explicit Policy(const Config& config);

  [[nodiscard]] bool has_auth() const { return auth_.has_value(); }
  [[nodiscard]] const std::optional<Proofs>& proofs() const { return proofs_; }  // with auth
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] std::span<const region::Key> keys_of(const std::string& name) const;

  // Whether the automatic key would give that identity more than it has.
  [[nodiscard]] bool asks_for_automatic_key(const Identity& who) const;

  // Whether that identity reaches only the default region, for want of the automatic key.
  [[nodiscard]] bool is_limited_to_default(const Identity& who) const;

  // Whether that identity may log in even if no region names it.
  [[nodiscard]] bool may_log_in_without_rights(const Identity& who) const;

  [[nodiscard]] bool has_retired_key(const Identity& who) const {
    return who.kind == Identity::Kind::kKey && keys_.contains(who.name) && !is_current(who);
  }

  [[nodiscard]] bool is_admin(const Identity& who) const;

  // To *manage* a region is to create, change or remove it, which admins and the owners of its
  // space may. space_for() returns null unless the name is in a space that has owners.
  [[nodiscard]] bool may_manage(const Identity& who, const std::string& name) const;
  [[nodiscard]] bool may_manage_any(const Identity& who) const;
  [[nodiscard]] const Space* space_for(const std::string& name) const;

  // Only identities with the same owner can continue each other's sessions. Without an auth section
  // a client's identity depends on its transport, so all who reach every region count as one.
  [[nodiscard]] std::string session_owner(const Identity& who) const;

  // Bits of zap_access_t, for a region with that name and those lists.
  [[nodiscard]] unsigned access(const Identity& who, const std::string& name,
                                const region::Rights& rights) const;

 private:
  [[nodiscard]] bool is_current(const Identity& who) const;
  [[nodiscard]] bool is_listed(const Identity& who, const std::vector<std::string>& patterns) const;

  std::optional<Auth> auth_;
  std::optional<Proofs> proofs_;
  bool open_;
  std::vector<Space> spaces_;  // none without an auth section
  std::map<std::string, std::vector<region::Key>> keys_;
  std::set<std::pair<std::string, std::string>> fingerprints_;  // of those, with their identities
  std::set<std::string> own_users_;
};

}  // namespace libzap::daemon
