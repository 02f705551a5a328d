#include "transports/fabric/provider.hpp"

#include <fmt/ranges.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <vector>

namespace libzap::fabric {
namespace {

constexpr std::uint32_t kApiVersion = FI_VERSION(1, 11);

// Starts libfabric with its registration cache off. The cache gives each registration every right,
// and keeps it alive after it is closed. Only a variable turns the cache off, and libfabric reads
// that once, in the first call.
void start_without_cache() {
  static constexpr const char* kName = "FI_MR_CACHE_MAX_COUNT";
  // NOLINTBEGIN(concurrency-mt-unsafe): setenv() could free the array that another thread is
  // reading. This leaves it be, and unsetenv() frees nothing.
  if (std::getenv(kName) != nullptr) {
    return;
  }
  static auto* const variables = new std::vector<char*>();
  for (char* const* each = environ; each != nullptr && *each != nullptr; ++each) {
    variables->push_back(*each);
  }
  variables->insert(variables->end(), {const_cast<char*>("FI_MR_CACHE_MAX_COUNT=0"), nullptr});
  environ = variables->data();
  fi_param* parameters = nullptr;
  if (int count = 0; gated([&] { return fi_getparams(&parameters, &count); }) == 0) {
    fi_freeparams(parameters);
  }
  unsetenv(kName);
  // NOLINTEND(concurrency-mt-unsafe)
}

template <typename T>
T* or_bad_alloc(T* allocated) {
  return allocated != nullptr ? allocated : throw std::bad_alloc();
}

Info hints_for(const std::string& provider) {
  [[maybe_unused]] static const bool started = (start_without_cache(), true);
  Info hints(or_bad_alloc(fi_allocinfo()));
  hints->ep_attr->type = FI_EP_MSG;
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_WAW;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->domain_attr->threading = FI_THREAD_SAFE;  // zap_unmap() closes registrations
  if (!provider.empty()) {
    hints->fabric_attr->prov_name = or_bad_alloc(strdup(provider.c_str()));
  }
  return hints;
}

// Returns the list of providers that match `hints`, or null if there is none.
Info matches(const Info& hints, bool on_every_device = false) {
  fi_info* found = nullptr;
  if (const int result = gated([&] {
        return fi_getinfo(kApiVersion, nullptr, on_every_device ? "0" : nullptr,
                          on_every_device ? FI_SOURCE : 0, hints.get(), &found);
      });
      result != -FI_ENODATA) {
    check(result, "cannot look for a libfabric provider");
  }
  return Info(found);
}

// Rules out the deprecated sockets provider, which crashes when a peer of another provider
// connects.
bool is_supported(const fi_info& info) {
  return std::string_view(info.fabric_attr->prov_name) != "sockets";
}

bool drives_adapter(const fi_info& info) {
  return (info.domain_attr->mr_mode & FI_MR_ALLOCATED) != 0;
}

// Returns the kernel's names for this host's adapters, whether or not libfabric knows of them.
std::set<std::string> adapters_here() {
  std::set<std::string> names;
  for (const char* folder : {"/sys/class/infiniband", "/sys/class/cxi"}) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      names.insert(entry.path().filename());
    }
  }
  return names;
}

std::string attribute_of(const std::string& device, const char* name) {
  std::string value;
  std::getline(std::ifstream("/sys/class/infiniband/" + device + "/" + name), value);
  return value;
}

bool has_iwarp_adapter() {
  return std::ranges::any_of(adapters_here(), [](const std::string& name) {
    return attribute_of(name, "node_type").ends_with("RNIC");
  });
}

// Soft-iWARP is TCP too, but with a socket that cannot be aborted, so its writes can outlive their
// sender.
bool is_soft_iwarp(const std::string& device) {
  return attribute_of(device, "node_desc") == "Software iWARP stack";
}

std::set<std::string> adapters_worth_choosing() {
  std::set<std::string> adapters = adapters_here();
  std::erase_if(adapters, is_soft_iwarp);
  return adapters;
}

// A wildcard listener's offer names no device, and stands for all of them.
bool is_on_soft_iwarp(const fi_info& offer) {
  return drives_adapter(offer) && (is_soft_iwarp(offer.domain_attr->name) ||
                                   (has_iwarp_adapter() && adapters_worth_choosing().empty()));
}

// Returns null if none of the offers will do. `is_named` says whether the user chose the provider.
const fi_info* first_fit(const fi_info* offers, const SocketAddress& address, bool is_named) {
  for (const fi_info* offer = offers; offer != nullptr; offer = offer->next) {
    // An adapter's provider offers itself for the loopback, and then cannot reach it.
    const bool reaches = !address.is_loopback() || !drives_adapter(*offer);
    if (is_supported(*offer) && reaches && (is_named || !is_on_soft_iwarp(*offer))) {
      return offer;
    }
  }
  return nullptr;
}

bool is_named_by_libfabrics_variable() {
  const char* names = secure_getenv("FI_PROVIDER");
  return names != nullptr && *names != '\0' && *names != '^';  // which only excludes
}

SocketAddress any_ipv4(std::uint16_t port) {
  const sockaddr_in any{AF_INET, htons(port), {INADDR_ANY}, {}};
  return SocketAddress::of(reinterpret_cast<const sockaddr*>(&any));
}

// Throws Failure if this host has an adapter. Whoever picks fabric on a host with an adapter
// expects that adapter. The providers of EFA, Slingshot and Omni-Path have no connected endpoints,
// so libfabric offers TCP in their place.
void check_tcp_fallback(const fi_info& taken, const SocketAddress& address) {
  const std::set<std::string> adapters = adapters_worth_choosing();
  if (adapters.empty()) {
    return;
  }
  const Info all = matches(hints_for(""));
  const fi_info* driver = all.get();
  while (driver != nullptr && !drives_adapter(*driver)) {
    driver = driver->next;
  }
  throw Failure(
      ZAP_ERR_NOT_SUPPORTED,
      "this host has {}, but {}, so it would go over TCP; {}give provider={} to allow that",
      fmt::join(adapters, ", "),
      driver == nullptr ? "no provider of libfabric's has connected endpoints (FI_EP_MSG) there"
                        : fmt::format("libfabric finds no adapter for {}", address.host()),
      driver == nullptr ? "" : "use an address on the RDMA network, or ",
      taken.fabric_attr->prov_name);
}

// Returns the domains of each provider that libzap can use.
std::map<std::string, std::set<std::string>> usable_providers() {
  std::map<std::string, std::set<std::string>> providers;
  const Info all = matches(hints_for(""));
  for (const fi_info* each = all.get(); each != nullptr; each = each->next) {
    if (is_supported(*each)) {
      providers[each->fabric_attr->prov_name].insert(each->domain_attr->name);
    }
  }
  return providers;
}

Failure no_provider(const std::string& wanted, const SocketAddress& address) {
  const auto usable = usable_providers();
  if (wanted.empty() || usable.contains(wanted)) {
    return {ZAP_ERR_ADDRESS, "libfabric{}{} has no device for {}; see zapctl info",
            wanted.empty() ? "" : "'s provider ", wanted, address.host()};
  }
  std::vector<std::string> names;
  names.reserve(usable.size());
  for (const auto& [name, domains] : usable) {
    names.push_back(name);
  }
  return {ZAP_ERR_NOT_SUPPORTED,
          "libfabric has no provider '{}' that zap can use here; it has {}{}", printable(wanted),
          fmt::join(names, ", "), names.empty() ? "none" : ""};
}

}  // namespace

Failure fabric_failure(std::string_view what, int error) {
  if (error >= FI_ERRNO_OFFSET) {
    return {ZAP_ERR_TRANSPORT, "{}{}{}", what, what.empty() ? "" : ": ", fi_strerror(error)};
  }
  return system_failure(what, error);
}

void check(ssize_t result, std::string_view what) {
  if (result < 0) {
    throw fabric_failure(what, static_cast<int>(-result));
  }
}

// NOLINTNEXTLINE(misc-no-recursion): once, for IPv4
Info find_provider(zap_link_t link, const SocketAddress& address, bool listening) {
  const std::string wanted = option(link, "provider", "ZAP_FABRIC_PROVIDER");
  const Info hints = hints_for(wanted);
  hints->addr_format = address.family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
  const bool everywhere = listening && address.is_wildcard();
  if (!everywhere) {
    // The verbs provider tries to bind what it is asked about, and takes a busy port for no device.
    const SocketAddress asked = listening ? address.with_port(0) : address;
    void* copy = std::memcpy(or_bad_alloc(std::malloc(asked.size())), asked.get(), asked.size());
    (listening ? hints->src_addr : hints->dest_addr) = copy;
    (listening ? hints->src_addrlen : hints->dest_addrlen) = asked.size();
  }
  const Info all = matches(hints, everywhere);
  const bool is_named = !wanted.empty() || is_named_by_libfabrics_variable();
  const fi_info* first = first_fit(all.get(), address, is_named);
  Info info(first == nullptr ? nullptr : or_bad_alloc(fi_dupinfo(first)));
  if (!info) {
    throw no_provider(wanted, address);
  }
  // On iWARP a listener on :: takes no IPv4 client. And a host without IPv6 is offered IPv4.
  const bool iwarp = everywhere && drives_adapter(*info) && has_iwarp_adapter();
  if (everywhere && address.family() == AF_INET6 &&
      (iwarp || info->src_addrlen != address.size())) {
    log(iwarp ? ZAP_LOG_WARN : ZAP_LOG_INFO, "the listener on fabric:{} takes IPv4 alone",
        address.text());
    return find_provider(link, any_ipv4(address.port()), true);
  }
  if (!is_named && !address.is_loopback() && !drives_adapter(*info)) {
    check_tcp_fallback(*info, address);
  }
  if (listening && info->src_addrlen == address.size()) {
    std::memcpy(info->src_addr, address.get(), address.size());
  }
  log(ZAP_LOG_INFO, "{} uses libfabric's provider {}, on {}", address.text(),
      info->fabric_attr->prov_name, info->domain_attr->name);
  return info;
}

Fabric open_fabric(const fi_info& info) {
  return make<fid_fabric>("cannot open the fabric",
                          [&](auto** out) { return fi_fabric(info.fabric_attr, out, nullptr); });
}

void inspect(zap_finding_fn_t report, void* context) {
  for (const auto& [name, domains] : usable_providers()) {
    const std::string list = fmt::format("{}", fmt::join(domains, ","));
    const std::array<const char*, 5> fields{"name", name.c_str(), "domains", list.c_str(), nullptr};
    report("provider", fields.data(), context);
  }
}

}  // namespace libzap::fabric
