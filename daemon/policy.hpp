// Who may do what: zap-security(7).
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/identity.hpp"

namespace libzap::daemon {

class Policy {
 public:
  explicit Policy(std::optional<Auth> auth) : auth_(std::move(auth)) {}

  [[nodiscard]] bool is_open() const { return !auth_; }
  [[nodiscard]] const region::Key* key_of(const std::string& name) const;

  // Whether it gets in even if no region names it.
  [[nodiscard]] bool welcomes(const Identity& who) const;

  [[nodiscard]] bool is_admin(const Identity& who) const;

  // Bits of zap_access_t.
  [[nodiscard]] unsigned access(const Identity& who, const region::Rights& rights) const;

 private:
  [[nodiscard]] bool is_current(const Identity& who) const;
  [[nodiscard]] bool is_listed(const Identity& who, const std::vector<std::string>& patterns) const;

  std::optional<Auth> auth_;
};

}  // namespace libzap::daemon
