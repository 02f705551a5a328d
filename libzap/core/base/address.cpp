#include "libzap/core/base/address.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <span>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

constexpr auto npos = std::string_view::npos;

[[noreturn]] void malformed(std::string_view why) { throw Failure(ZAP_ERR_PARAMETER, "{}", why); }

// Removes the text up to `separator` from `rest`, and the separator too.
std::string_view take_until(std::string_view& rest, char separator) {
  const auto part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

bool is_word(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || also.find(letter) != npos;
  });
}

bool is_literal(int family, std::string_view text) {
  in6_addr ignored{};
  return inet_pton(family, std::string(text).c_str(), &ignored) == 1;
}

std::string_view parse_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_literal(AF_INET6, host.substr(0, host.find('%'))) || host.ends_with('%')) {
      malformed("the brackets do not hold an IPv6 address");
    }
  } else if (host.find('+') != npos) {
    malformed("each rail needs its transport, as in sock:a:20000+sock:b:20000");
  } else if (host.find(':') != npos) {
    malformed("an IPv6 address goes in brackets, as in sock:[::1]:20000");
  } else if (host.empty()) {
    malformed("the host is missing; write * for every address");
  } else if (host != "*" && !is_word(host, "._-")) {
    malformed("the host is neither a name, an IP address nor *");
  } else if (host.find_first_not_of("0123456789.") == npos && !is_literal(AF_INET, host)) {
    malformed("the host is not an IPv4 address");
  }
  return host;
}

std::uint16_t parse_port(std::string_view text) {
  const auto port = parse_number(text);
  if (!port || *port > std::numeric_limits<std::uint16_t>::max()) {
    malformed("the port is not a number from 0 to 65535");
  }
  return static_cast<std::uint16_t>(*port);
}

std::string_view parse_path(std::string_view path) {
  if (path.size() >= sizeof sockaddr_un::sun_path) {
    malformed(
        fmt::format("a socket's path has at most {} bytes", sizeof sockaddr_un::sun_path - 1));
  }
  return path;
}

Address parse_parts(std::string_view text) {
  if (printable(text) != text) {
    malformed("it holds a control character");
  }
  Address address;
  address.text = text;
  std::string_view options = text;
  std::string_view place = take_until(options, ',');
  address.transport = take_until(place, ':');
  const auto colon = place.rfind(':');
  const bool is_path = place.starts_with('/');
  if (!is_path && place.ends_with('+')) {
    malformed("a + goes between two addresses");
  }
  if (!is_transport_name(address.transport) ||
      (!is_path && (colon == npos || place.ends_with(']')))) {
    malformed("write it as TRANSPORT:HOST:PORT, like sock:node8:20000, or as shm:/PATH");
  }
  if (is_path) {
    address.path = parse_path(place);
  } else {
    address.host = parse_host(place.substr(0, colon));
    address.port = parse_port(place.substr(colon + 1));
  }
  for (auto left = std::ranges::count(text, ','); left > 0; --left) {
    std::string_view value = take_until(options, ',');
    const auto name = take_until(value, '=');
    if (!is_word(name, "_-")) {
      malformed("an option is written NAME or NAME=VALUE");
    }
    address.options.push_back({std::string(name), std::string(value)});
  }
  return address;
}

// A + can also be a part of a path. It starts a rail if the name of a transport and a colon follow.
std::vector<std::string> split_rails(std::string_view text) {
  std::vector<std::string> rails;
  std::size_t start = 0;
  for (std::size_t plus = text.find('+'); plus != npos; plus = text.find('+', plus + 1)) {
    const std::string_view rest = text.substr(plus + 1);
    const std::string_view name = rest.substr(0, rest.find(':'));
    if (name != rest && is_transport_name(name) && (name[0] < '0' || name[0] > '9')) {
      rails.emplace_back(text.substr(start, plus - start));
      start = plus + 1;
    }
  }
  rails.emplace_back(text.substr(start));
  if (rails.size() > kMostRails) {
    malformed(fmt::format("it has {} rails, and the limit is {}", rails.size(), kMostRails));
  }
  return rails;
}

}  // namespace

bool is_transport_name(std::string_view name) {
  return name.size() < ZAP_MAX_TRANSPORT_NAME_LEN && is_word(name, "_-");
}

Address Address::parse(std::string_view text) {
  try {
    std::vector<std::string> rails = split_rails(text);
    Address address = parse_parts(rails.front());
    for (const std::string& rail : std::span(rails).subspan(1)) {
      parse_parts(rail);
    }
    address.text = text;
    address.rails = std::move(rails);
    return address;
  } catch (const Failure& why) {
    throw Failure(why.status(), "malformed address '{}': {}", printable(text), why.what());
  }
}

bool Address::is_wildcard() const { return host == "*" || host == "0.0.0.0" || host == "::"; }

void Address::require_one_rail() const {
  if (rails.size() > 1) {
    throw Failure(ZAP_ERR_PARAMETER, "only a client of regions can use several rails at once");
  }
}

bool Address::has_host_name() const {
  const bool is_ipv6 = host.find(':') != npos;
  in_addr ipv4{};
  return path.empty() && !is_ipv6 && inet_pton(AF_INET, host.c_str(), &ipv4) != 1;
}

std::vector<SocketAddress> Address::resolve() const {
  if (!path.empty()) {
    return {SocketAddress()};
  }
  const std::string service = std::to_string(port);
  if (host == "*") {
    return {libzap::resolve("::", service.c_str()).front(),
            libzap::resolve("0.0.0.0", service.c_str()).front()};
  }
  if (const auto percent = host.find('%'); percent != npos) {
    const std::string zone = host.substr(percent + 1);
    if (!parse_number(zone) && if_nametoindex(zone.c_str()) == 0) {
      throw Failure(ZAP_ERR_PARAMETER, "this host has no interface '{}'", zone);
    }
  }
  return libzap::resolve(host.c_str(), service.c_str());
}

std::vector<SocketAddress> resolve(const char* host, const char* service) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host, service, &hints, &found); error != 0) {
    const std::string why = error == EAI_SYSTEM ? describe_errno(errno) : gai_strerror(error);
    throw Failure(ZAP_ERR_ADDRESS, "cannot resolve '{}': {}", printable(host), why);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (; found != nullptr; found = found->ai_next) {
    addresses.emplace_back(found->ai_addr, found->ai_addrlen);
  }
  return addresses;
}

}  // namespace libzap
