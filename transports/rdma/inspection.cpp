#include "transports/rdma/inspection.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/bytes.hpp"
#include "support/units.hpp"
#include "transports/rdma/cm_channel.hpp"
#include "transports/rdma/options.hpp"
#include "transports/rdma/selection.hpp"
#include "transports/rdma/survey.hpp"

namespace libzap::rdma {
namespace {

struct Reporter {
  zap_finding_fn_t report;
  void* context;

  void operator()(const char* kind,
                  std::initializer_list<std::pair<const char*, std::string>> fields) const {
    std::vector<const char*> words;
    for (const auto& [name, value] : fields) {
      words.insert(words.end(), {name, value.c_str()});
    }
    words.push_back(nullptr);
    report(kind, words.data(), context);
  }

  void fault(const std::string& cause, const std::string& remedy) const {
    (*this)("fault", {{"cause", cause}, {"remedy", remedy}});
  }
};

bool may_lock_any_memory() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

void check_locked_memory(const Reporter& report) {
  constexpr rlim_t kAmple = 1024 * kMiB;
  rlimit locked{};
  if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < kAmple &&
      !may_lock_any_memory()) {
    report.fault(
        fmt::format("the locked-memory limit is {}, and every map in use counts against it",
                    format_size(locked.rlim_cur)),
        "raise it with 'ulimit -l unlimited', memlock in /etc/security/limits.conf, or "
        "LimitMEMLOCK in the service's unit");
  }
}

void check_port(const Inventory& inventory, const Port& port, const Reporter& report) {
  const std::string name = fmt::format("port {} of {}", port.number, port.device);
  if (!port.active()) {
    report.fault(fmt::format("{} is {}", name, port.state),
                 port.state == "DOWN" ? "check its cable, and run 'ip link set INTERFACE up'"
                                      : "start a subnet manager, such as opensm, on the fabric");
    return;
  }
  if (std::ranges::count(inventory.sources(), &port, &Source::port) == 0) {
    report.fault(name + " has no IP address",
                 port.fabric == Fabric::kInfiniBand
                     ? "load ib_ipoib, and give its interface one with 'ip address add'"
                     : "give its interface one with 'ip address add'");
  }
  for (const Gid& gid : port.gids) {
    const Interface* interface = inventory.interface_of(port, gid);
    if (gid.type == GidType::kRoceV2 && IN6_IS_ADDR_LINKLOCAL(&gid.value) && interface != nullptr &&
        !interface->ipv6_enabled) {
      report.fault(
          fmt::format("GID {} on {} is link-local, but IPv6 is disabled on {}: that "
                      "address resolves, and then no byte moves",
                      gid.index, name, interface->name),
          fmt::format("use an IPv4 address, or run 'sysctl net.ipv6.conf.{}.disable_ipv6=0'",
                      interface->name));
    }
  }
}

void check_selectors(const Inventory& inventory, const Reporter& report) {
  try {
    listening_sources(inventory, selectors_from_environment(), SocketAddress::of(in6addr_any, 0));
  } catch (const Failure& failure) {
    if (failure.status() == ZAP_ERR_PARAMETER) {  // the ports' own faults have been reported
      report.fault(failure.what(), "correct ZAP_RDMA_DEVICE, or unset it");
    }
  }
}

void describe_port(const Inventory& inventory, const Port& port, const Reporter& report) {
  const std::string number = std::to_string(port.number);
  report("port", {{"device", port.device},
                  {"port", number},
                  {"link_layer", name_of(port.fabric)},
                  {"state", port.state},
                  {"mtu", std::to_string(port.mtu)},
                  {"numa_node", port.numa_node < 0 ? "" : std::to_string(port.numa_node)}});
  for (const Gid& gid : port.gids) {
    const Interface* interface = inventory.interface_of(port, gid);
    report("gid", {{"device", port.device},
                   {"port", number},
                   {"index", std::to_string(gid.index)},
                   {"type", port.fabric == Fabric::kIwarp ? "iWARP" : name_of(gid.type)},
                   {"interface", interface == nullptr ? "" : interface->name},
                   {"gid", text_of(gid.value)}});
  }
}

}  // namespace

void inspect(zap_finding_fn_t report, void* context) {
  const Reporter reporter{report, context};
  try {
    const Inventory inventory = survey();
    for (const Port& port : inventory.ports) {
      describe_port(inventory, port, reporter);
      check_port(inventory, port, reporter);
    }
    check_selectors(inventory, reporter);
    check_locked_memory(reporter);
    const CmChannel can_be_opened;
  } catch (const Failure& failure) {
    // Our sentences give the remedy after a semicolon.
    const std::string text = failure.what();
    const auto split = text.find("; ");
    reporter.fault(text.substr(0, split),
                   split == std::string::npos ? "see the kernel's log" : text.substr(split + 2));
  }
}

}  // namespace libzap::rdma
