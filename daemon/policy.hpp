// Who may do what: zap-security(7).
#pragma once

#include "daemon/config/config.hpp"

namespace libzap::daemon {

struct Identity {
  enum class Kind : std::uint8_t { kAnonymous, kKey, kCertificate, kUser };

  // Throws Failure unless a key or a certificate may go by that name.
  static void check_name(const std::string& name);

  // From zap_ep_peer_identity().
  static Identity of_transport(const std::string& name, bool on_shm, bool local);

  bool operator==(const Identity&) const = default;

  Kind kind = Kind::kAnonymous;
  std::string name = "anonymous";
  bool local = false;                // on this host
  std::optional<region::Key> key{};  // what it proved that it has
};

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
