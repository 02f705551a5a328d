#include "libzap/core/loop/affinity.hpp"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <span>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

constexpr unsigned kMostThreads = 1024;

// As the kernel writes them: "2,4-7".
std::vector<unsigned> parse_cpus(std::string_view text) {
  std::vector<unsigned> cpus;
  for (const auto part : std::views::split(text.empty() ? "," : text, ',')) {
    const std::string_view range(part.begin(), part.end());
    const auto dash = range.find('-');
    const auto first = parse_number(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= CPU_SETSIZE || cpus.size() >= CPU_SETSIZE) {
      throw Failure(ZAP_ERR_PARAMETER, "'{}' is not a list of CPUs, such as 2,4-7",
                    printable(text));
    }
    for (auto cpu = *first; cpu <= *last; ++cpu) {
      cpus.push_back(static_cast<unsigned>(cpu));
    }
  }
  return cpus;
}

std::vector<unsigned> cpus_of_node(int node) {
  std::string list;
  std::ifstream(fmt::format("/sys/devices/system/node/node{}/cpulist", node)) >> list;
  if (list.empty() || node >= CPU_SETSIZE) {
    throw Failure(ZAP_ERR_PARAMETER, "this host has no NUMA node {} with CPUs", node);
  }
  return parse_cpus(list);
}

cpu_set_t mask_of(std::span<const unsigned> cpus) {
  cpu_set_t mask{};
  for (const unsigned cpu : cpus) {
    CPU_SET(cpu, &mask);
  }
  return mask;
}

}  // namespace

std::vector<Affinity> place_threads(const zap_group_options& options) {
  if (options.threads > kMostThreads) {
    throw Failure(ZAP_ERR_PARAMETER, "a group has at most {} threads", kMostThreads);
  }
  const auto cpus = options.cpus == nullptr ? std::vector<unsigned>() : parse_cpus(options.cpus);
  Affinity common;
  if (options.numa_node != nullptr) {
    common = {mask_of(cpus_of_node(*options.numa_node)), *options.numa_node};
  }
  std::vector<Affinity> all(
      options.threads != 0 ? options.threads : std::max<std::size_t>(cpus.size(), 1), common);
  for (std::size_t index = 0; index < all.size() && !cpus.empty(); ++index) {
    const unsigned cpu = cpus[index % cpus.size()];
    if (common.cpus && !CPU_ISSET(cpu, &*common.cpus)) {
      throw Failure(ZAP_ERR_PARAMETER, "CPU {} is not on NUMA node {}", cpu, common.numa_node);
    }
    all[index].cpus = mask_of({&cpu, 1});
  }
  return all;
}

}  // namespace libzap
