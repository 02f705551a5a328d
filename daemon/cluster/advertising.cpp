#include "daemon/cluster/advertising.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include "support/socket_address.hpp"

namespace libzap::daemon {
namespace {

// Connecting a datagram socket sends nothing, and only picks the route.
SocketAddress own_address_towards(const std::string& host, int family) {
  addrinfo hints{};
  hints.ai_family = family;
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "2379", &hints, &found) != 0) {
    return {};
  }
  const Owned<addrinfo, freeaddrinfo> owner(found);
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress own;
  socklen_t length = sizeof(sockaddr_in6);
  const bool has_route = connect(probe.get(), found->ai_addr, found->ai_addrlen) == 0 &&
                         getsockname(probe.get(), own.get(), &length) == 0;
  return has_route ? own : SocketAddress();
}

SocketAddress first_outer_address() {
  ifaddrs* all = nullptr;
  getifaddrs(&all);
  const Owned<ifaddrs, freeifaddrs> owner(all);
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
        (each->ifa_flags & (IFF_LOOPBACK | IFF_RUNNING)) == IFF_RUNNING) {
      return {each->ifa_addr, sizeof(sockaddr_in)};
    }
  }
  return {};
}

// The network that leads to etcd is one that all members are on.
std::string host_for_wildcard(const ClusterConfig& config, int family) {
  SocketAddress own;
  for (const std::string& url : config.etcd) {
    if (own.empty() || own.is_loopback()) {
      own = own_address_towards(host_in(url), family);
    }
  }
  own = own.empty() || own.is_loopback() ? first_outer_address() : own;
  const std::string text = own.empty() ? "127.0.0.1:0" : own.text();
  return text.substr(0, text.rfind(':'));
}

// A certificate names a host, and seldom its address.
std::vector<std::string> addresses_of(const Listeners::Listener& listener,
                                      const ClusterConfig& config) {
  const std::string bound = listener.bound.substr(0, listener.bound.find(','));
  const cli::Address address(bound);
  const std::string transport = zap_addr_transport(address.handle.get());
  if (const std::string rails = zap_listener_rails(listener.ep.get()); !rails.empty()) {
    return cli::Address(rails).rails();
  }
  const std::string port = bound.substr(bound.rfind(':') + 1);
  if (!zap_addr_is_wildcard(address.handle.get())) {
    const std::string written =
        listener.configured.text.substr(0, listener.configured.text.find(','));
    return {transport == "tls" ? written.substr(0, written.rfind(':') + 1) + port : bound};
  }
  const int family = bound.starts_with(transport + ":0.0.0.0:") ? AF_INET : AF_UNSPEC;
  return {fmt::format("{}:{}:{}", transport,
                      transport == "tls" ? own_host_name() : host_for_wildcard(config, family),
                      port)};
}

}  // namespace

std::vector<std::string> addresses_to_advertise(const Listeners& listeners,
                                                const ClusterConfig& config) {
  std::vector<std::string> all = config.advertise;
  for (const Listeners::Listener& listener : listeners.all()) {
    if (config.advertise.empty() && listener.ep) {
      const std::string provider = option_in(listener.full_address, "provider");
      for (const std::string& address : addresses_of(listener, config)) {
        all.push_back(provider.empty() ? address
                                       : fmt::format("{},provider={}", address, provider));
      }
    }
  }
  return all;
}

// Only the order of the spaces and of the rules matters.
std::string digest_of_rights(const Config& config) {
  region::Encoder all;
  const auto put_set = [&](std::vector<std::string> texts) {
    std::ranges::sort(texts);
    all.put(texts);
  };
  if (!config.auth) {
    all.put(config.open || !config.automatic_key ? "" : config.automatic_key->fingerprint());
    all.put(config.open ? 1U : 0U);
  } else {
    all.put(config.auth->anonymous ? 1U : 0U);
    put_set(config.auth->admins);
    for (const auto& [identity, keys] : config.auth->keys) {
      std::vector<std::string> fingerprints(keys.size());
      std::ranges::transform(keys, fingerprints.begin(), &region::Key::fingerprint);
      all.put(identity);
      put_set(std::move(fingerprints));
    }
    for (const Space& space : config.spaces) {
      all.put(space.pattern);
      put_set(space.owners);
      put_set(space.readers);
    }
    for (const Rule& rule : config.rules) {
      all.put(rule.pattern);
      put_set(rule.rights.readers);
      put_set(rule.rights.writers);
    }
  }
  return fmt::format("{:016x}", region::short_hash_of(region::bytes_of(all.take())));
}

}  // namespace libzap::daemon
