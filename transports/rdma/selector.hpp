#pragma once

#include <optional>
#include <string>

#include "support/socket_address.hpp"

namespace libzap::rdma {

// Which local devices to use: DEVICE[[:PORT]:GID], a local IP address, or all of them.
struct Selector {
  std::string text;
  std::string device{};
  std::optional<unsigned> port{};
  std::optional<unsigned> gid{};
  SocketAddress address{};
  std::string zone{};

  // Parses a selector. Throws Failure, which quotes `text`, if it is malformed.
  static Selector parse(const std::string& text);
};

}  // namespace libzap::rdma
