#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

namespace libzap {

// An IPv4 or IPv6 address with its port, or none.
class SocketAddress {
 public:
  SocketAddress() = default;

  // Throws Failure for another family, or if `length` does not cover the address.
  SocketAddress(const sockaddr* address, std::size_t length);

  // For an address that the kernel has filled in. Null or another family gives none.
  static SocketAddress of(const sockaddr* address);

  [[nodiscard]] bool empty() const { return family() == AF_UNSPEC; }
  [[nodiscard]] sa_family_t family() const { return any_.sa_family; }
  [[nodiscard]] const sockaddr* get() const { return &any_; }
  [[nodiscard]] sockaddr* get() { return &any_; }
  [[nodiscard]] socklen_t size() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] bool is_wildcard() const;

  [[nodiscard]] SocketAddress with_port(std::uint16_t port) const;

  // The IPv4 address, if this is its mapped IPv6 form.
  [[nodiscard]] SocketAddress unmapped() const;

  // "10.0.0.1", "fe80::1%eth0"
  [[nodiscard]] std::string host() const;

  // "10.0.0.1:20000", "[fe80::1%eth0]:20000", "*:20000"
  [[nodiscard]] std::string text() const;

 private:
  union {
    sockaddr_in6 v6_{};
    sockaddr_in v4_;
    sockaddr any_;
  };
};

}  // namespace libzap
