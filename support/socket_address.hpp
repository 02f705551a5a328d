#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

namespace libzap {

// A value that holds an IPv4 or IPv6 address with its port, or is empty.
class SocketAddress {
 public:
  SocketAddress() = default;

  // Throws Failure for another family, or if `length` does not cover the address.
  SocketAddress(const sockaddr* address, std::size_t length);

  // Copies an address that the kernel has filled in. Null or another family gives an empty address.
  static SocketAddress of(const sockaddr* address);

  // Makes an IPv6 address with port 0. The zone is kept only for a link-local address.
  static SocketAddress of(const in6_addr& host, unsigned zone);

  bool operator==(const SocketAddress& other) const;

  [[nodiscard]] bool empty() const { return family() == AF_UNSPEC; }
  [[nodiscard]] sa_family_t family() const { return any_.sa_family; }
  [[nodiscard]] const sockaddr* get() const { return &any_; }
  [[nodiscard]] sockaddr* get() { return &any_; }
  [[nodiscard]] socklen_t size() const;
  [[nodiscard]] sockaddr_storage stored() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_link_local() const;  // Only an IPv6 address counts as link-local.
  [[nodiscard]] unsigned zone() const { return is_link_local() ? v6_.sin6_scope_id : 0; }

  // Both treat an IPv4 address as its mapped IPv6 form, so `bits` counts from the start of that
  // form.
  [[nodiscard]] in6_addr as_ipv6() const;
  [[nodiscard]] bool shares_prefix(const SocketAddress& other, unsigned bits) const;

  [[nodiscard]] SocketAddress with_port(std::uint16_t port) const;

  // Returns the IPv4 address if this is its mapped IPv6 form, and otherwise this address.
  [[nodiscard]] SocketAddress unmapped() const;

  // Formats the host alone, such as "10.0.0.1" or "fe80::1%eth0".
  [[nodiscard]] std::string host() const;

  // Formats the host and the port, such as "10.0.0.1:20000", "[fe80::1%eth0]:20000" or "*:20000".
  [[nodiscard]] std::string text() const;

 private:
  union {
    sockaddr_in6 v6_{};
    sockaddr_in v4_;
    sockaddr any_;
  };
};

}  // namespace libzap
