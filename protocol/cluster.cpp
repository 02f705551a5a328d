#include "protocol/cluster.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>

namespace libzap::region {
namespace {

std::string transport_of(const std::string& address) {
  return address.substr(0, address.find(':'));
}

// Only a host's own processes reach its shared memory and its loopback addresses.
bool can_lead_to(const Member& member, const std::string& address, const Host& own) {
  const std::string place = address.substr(address.find(':') + 1);
  if (place.starts_with('/')) {
    return !own.kernel.empty() && member.host.kernel == own.kernel;
  }
  const bool is_local = transport_of(address) == "shm" || place.starts_with("127.") ||
                        place.starts_with("[::1]:") || place.starts_with("localhost:");
  return !is_local || (!own.kernel.empty() && member.host == own);
}

// Returns the options of the first rail, but for those that are about one server.
std::string general_options_of(const std::string& address) {
  const std::string rail = address.substr(0, address.find("+" + transport_of(address) + ":"));
  std::string options;
  for (std::size_t at = rail.find(','); at != std::string::npos; at = rail.find(',', at + 1)) {
    const std::string option = rail.substr(at, rail.find(',', at + 1) - at);
    if (!option.starts_with(",server_name=") && !option.starts_with(",provider=")) {
      options += option;
    }
  }
  return options;
}

}  // namespace

LeaseClock::time_point LeaseClock::now() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

Host Host::own() {
  Host host;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> host.kernel;
  std::error_code unknown;
  host.network = std::filesystem::read_symlink("/proc/thread-self/ns/net", unknown);
  return host;
}

std::vector<std::string> addresses_to_try(const Member& member, const std::string& entry) {
  constexpr std::array<std::string_view, 5> kFastestFirst{"shm", "rdma", "fabric", "sock", "tls"};
  const Host own = Host::own();
  std::vector<std::string> usable;
  for (std::size_t rank = 0; rank <= kFastestFirst.size(); ++rank) {
    for (const std::string& address : member.addresses) {
      const std::string transport = transport_of(address);
      const bool is_as_entry = transport == transport_of(entry);
      if (std::ranges::find(kFastestFirst, transport) == kFastestFirst.begin() + rank &&
          can_lead_to(member, address, own) && (is_as_entry || transport_of(entry) != "tls")) {
        usable.push_back(address + (is_as_entry ? general_options_of(entry) : ""));
      }
    }
  }
  return usable;
}

}  // namespace libzap::region
