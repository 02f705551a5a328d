// Who a peer is: zap-security(7).
#pragma once

#include "protocol/key.hpp"

namespace libzap::daemon {

struct Identity {
  enum class Kind : std::uint8_t { kAnonymous, kKey, kCertificate, kUser };

  // Throws Failure unless a key or a certificate may go by that name.
  static void check_name(const std::string& name);

  // From zap_ep_peer_identity().
  static Identity of_transport(const std::string& name, bool on_shm, bool local);

  [[nodiscard]] bool matches(const std::string& pattern) const;

  bool operator==(const Identity&) const = default;

  Kind kind = Kind::kAnonymous;
  std::string name = "anonymous";
  bool local = false;  // on this host
  std::string key{};   // the fingerprint of the one that it has proved to have
};

}  // namespace libzap::daemon
