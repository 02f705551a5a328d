#include "transports/rdma/selector.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap::rdma {
namespace {

constexpr auto npos = std::string::npos;

[[noreturn]] void malformed(const Selector& selector, std::string_view why) {
  throw Failure(ZAP_ERR_PARAMETER, "malformed device selector '{}': {}", printable(selector.text),
                why);
}

unsigned number_in(const Selector& selector, const std::string& text, const char* what,
                   unsigned least, unsigned most) {
  const auto number = parse_number(text);
  if (!number || *number < least || *number > most) {
    malformed(selector, fmt::format("the {} is not a number from {} to {}", what, least, most));
  }
  return static_cast<unsigned>(*number);
}

bool take_ipv6(Selector& selector, const std::string& text) {
  const auto percent = text.find('%');
  in6_addr address{};
  if (inet_pton(AF_INET6, text.substr(0, percent).c_str(), &address) != 1 || text.ends_with('%')) {
    return false;
  }
  selector.address = SocketAddress::of(address, 0).unmapped();
  selector.zone = percent == npos ? "" : text.substr(percent + 1);
  return true;
}

// Parses the selector as an IP address, and returns whether it is one. The address may come with a
// port, as if copied from a listener's; the port is checked and ignored.
bool take_address(Selector& selector) {
  const std::string& text = selector.text;
  std::string rest;
  if (text.starts_with('[')) {
    const auto end = text.find(']');
    if (end == npos || !take_ipv6(selector, text.substr(1, end - 1))) {
      malformed(selector, "the brackets do not hold an IPv6 address");
    }
    rest = text.substr(end + 1);
  } else if (!take_ipv6(selector, text)) {
    const std::string host = text.substr(0, text.find(':'));
    if (host.find('%') != npos || !take_ipv6(selector, "::ffff:" + host) ||
        selector.address.family() != AF_INET) {
      selector.address = {};
      return false;
    }
    rest = text.substr(host.size());
  }
  if (!rest.empty()) {
    number_in(selector, rest.starts_with(':') ? rest.substr(1) : "", "port", 0, UINT16_MAX);
  }
  return true;
}

void take_device(Selector& selector) {
  const std::string& text = selector.text;
  const auto first = text.find(':');
  const auto last = text.rfind(':');
  selector.device = text.substr(0, first);
  if (selector.device.empty() || std::ranges::count(text, ':') > 2 || printable(text) != text ||
      text.find_first_of(" %/") != npos) {
    malformed(selector, "write it as mlx5_0, mlx5_0:GID, mlx5_0:PORT:GID or a local IP address");
  }
  if (first != last) {
    selector.port = number_in(selector, text.substr(first + 1, last - first - 1), "port", 1, 255);
  }
  if (first != npos) {
    selector.gid = number_in(selector, text.substr(last + 1), "GID index", 0, 255);
  }
}

}  // namespace

Selector Selector::parse(const std::string& text) {
  Selector selector{text};
  if (text.empty() || text == "*") {
    return selector;
  }
  if (!take_address(selector)) {
    take_device(selector);
  } else if (selector.address.is_wildcard() && selector.zone.empty()) {
    selector.address = {};
  }
  return selector;
}

}  // namespace libzap::rdma
