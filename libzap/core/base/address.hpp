#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/socket_address.hpp"

struct zap_addr {};

namespace libzap {

constexpr std::size_t kMostRails = 16;

// TRANSPORT:HOST:PORT or TRANSPORT:/PATH, and then [,option[=value]...]. Several of those, joined
// by +, are *rails* to one daemon. The members from `transport` to `options` are then the first's.
struct Address : zap_addr {
  struct Option {
    std::string name;
    std::string value;
  };

  std::string text;  // as it was written
  std::vector<std::string> rails;
  std::string transport;
  std::string host;  // without brackets
  std::uint16_t port = 0;
  std::string path;  // in place of those two
  std::vector<Option> options;

  // Throws Failure, quoting `text`.
  static Address parse(std::string_view text);

  [[nodiscard]] bool is_wildcard() const;
  void require_one_rail() const;  // or throws Failure

  // Whether resolve() has to look up a name, and so can block.
  [[nodiscard]] bool has_host_name() const;

  // The socket addresses to try, in order. A path gives one empty address.
  [[nodiscard]] std::vector<SocketAddress> resolve() const;
};

// The same for any host and service that getaddrinfo(3) knows.
std::vector<SocketAddress> resolve(const char* host, const char* service);

// What can be part of a plugin's file name.
bool is_transport_name(std::string_view name);

}  // namespace libzap
