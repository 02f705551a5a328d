// Who may do what: zap-security(7).
#pragma once

#include <set>

#include "daemon/config/config.hpp"
#include "daemon/config/identity.hpp"

namespace libzap::daemon {

// The rules of one configuration. It knows nothing of regions or connections.
class Policy {
 public:
  explicit Policy(const Config& config);

  [[nodiscard]] bool has_auth() const { return auth_.has_value(); }
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] const region::Key* key_of(const std::string& name) const;

  // Whether the automatic key would give that identity more than it has.
  [[nodiscard]] bool asks_for_automatic_key(const Identity& who) const;

  // Whether that identity reaches only the default region, for want of the automatic key.
  [[nodiscard]] bool is_limited_to_default(const Identity& who) const;

  // Whether that identity may log in even if no region names it.
  [[nodiscard]] bool may_log_in_without_rights(const Identity& who) const;

  [[nodiscard]] bool is_admin(const Identity& who) const;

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
  bool open_;
  std::optional<region::Key> automatic_key_;
  std::set<std::string> own_users_;
};

}  // namespace libzap::daemon
