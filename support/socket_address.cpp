#include "support/socket_address.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/failure.hpp"

namespace libzap {
namespace {

socklen_t size_of(sa_family_t family) {
  switch (family) {
    case AF_INET:
      return sizeof(sockaddr_in);
    case AF_INET6:
      return sizeof(sockaddr_in6);
    default:
      return 0;
  }
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr* address, std::size_t length) {
  if (address == nullptr || length < sizeof(sockaddr_in) || size_of(address->sa_family) == 0 ||
      length < size_of(address->sa_family)) {
    throw Failure(ZAP_ERR_PARAMETER, "the address is not a whole sockaddr_in or sockaddr_in6");
  }
  *this = of(address);
}

SocketAddress SocketAddress::of(const sockaddr* address) {
  SocketAddress result;
  if (address != nullptr) {
    std::memcpy(&result.v6_, address, size_of(address->sa_family));
  }
  return result;
}

SocketAddress SocketAddress::of(const in6_addr& host, unsigned zone) {
  SocketAddress result;
  result.v6_ = {AF_INET6, 0, 0, host, IN6_IS_ADDR_LINKLOCAL(&host) ? zone : 0};
  return result;
}

bool SocketAddress::operator==(const SocketAddress& other) const {
  return family() == other.family() && port() == other.port() && zone() == other.zone() &&
         shares_prefix(other, 128);
}

bool SocketAddress::is_loopback() const {
  return family() == AF_INET ? ntohl(v4_.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&v6_.sin6_addr);
}

bool SocketAddress::is_link_local() const {
  return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6_.sin6_addr);
}

in6_addr SocketAddress::as_ipv6() const {
  if (family() != AF_INET) {
    return v6_.sin6_addr;
  }
  in6_addr mapped{};
  mapped.s6_addr32[2] = htonl(0xffff);
  mapped.s6_addr32[3] = v4_.sin_addr.s_addr;
  return mapped;
}

bool SocketAddress::shares_prefix(const SocketAddress& other, unsigned bits) const {
  const in6_addr ours = as_ipv6();
  const in6_addr theirs = other.as_ipv6();
  for (unsigned byte = 0; byte < sizeof ours && byte * 8 < bits; ++byte) {
    const unsigned ignored = 8 - std::min(bits - byte * 8, 8U);
    if ((ours.s6_addr[byte] ^ theirs.s6_addr[byte]) >> ignored != 0) {
      return false;
    }
  }
  return true;
}

socklen_t SocketAddress::size() const { return size_of(family()); }

sockaddr_storage SocketAddress::stored() const {
  sockaddr_storage storage{};
  std::memcpy(&storage, get(), size());
  return storage;
}

std::uint16_t SocketAddress::port() const {
  return ntohs(family() == AF_INET ? v4_.sin_port : v6_.sin6_port);
}

bool SocketAddress::is_wildcard() const {
  return family() == AF_INET ? v4_.sin_addr.s_addr == INADDR_ANY
                             : IN6_IS_ADDR_UNSPECIFIED(&v6_.sin6_addr);
}

SocketAddress SocketAddress::with_port(std::uint16_t port) const {
  SocketAddress result = *this;
  (family() == AF_INET ? result.v4_.sin_port : result.v6_.sin6_port) = htons(port);
  return result;
}

SocketAddress SocketAddress::unmapped() const {
  if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&v6_.sin6_addr)) {
    return *this;
  }
  SocketAddress result;
  result.v4_ = {AF_INET, v6_.sin6_port, {v6_.sin6_addr.s6_addr32[3]}, {}};
  return result;
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> name{};
  getnameinfo(get(), size(), name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
  return name.data();
}

std::string SocketAddress::text() const {
  const SocketAddress plain = unmapped();
  if (plain.family() != AF_INET6) {
    return fmt::format("{}:{}", plain.host(), port());
  }
  return is_wildcard() ? fmt::format("*:{}", port()) : fmt::format("[{}]:{}", host(), port());
}

}  // namespace libzap
