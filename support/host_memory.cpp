#include "support/host_memory.hpp"

#include <algorithm>
#include <fstream>

#include "support/bytes.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

namespace fs = std::filesystem;

// Returns the sum of the numbers that follow any of `names` in the file.
std::uint64_t sum_of(const fs::path& file, std::initializer_list<std::string_view> names) {
  std::ifstream words(file);
  std::uint64_t sum = 0;
  for (std::string word; words >> word;) {
    if (std::ranges::find(names, word) != names.end() && words >> word) {
      sum += parse_number(word).value_or(0);
    }
  }
  return sum;
}

// Returns a control group's memory limit, from the files of either cgroup v1 or v2.
std::uint64_t limit_of_group(const fs::path& folder) {
  std::string text;
  std::ifstream(folder / "memory.max") >> text;
  std::ifstream(folder / "memory.limit_in_bytes") >> text;
  return parse_number(text).value_or(UINT64_MAX);
}

// Returns how much of a control group's limit is unused. The page cache of ordinary files counts as
// unused, because the kernel can reclaim it.
std::uint64_t room_in_group(const fs::path& folder) {
  const std::uint64_t limit = limit_of_group(folder);
  const std::uint64_t used = std::ifstream(folder / "memory.max")
                                 ? sum_of(folder / "memory.stat", {"anon", "shmem"})
                                 : sum_of(folder / "memory.stat", {"total_rss", "total_shmem"});
  return limit - std::min(limit, used);
}

// Returns the least of the host's figure and of what `measure` gives for each control group that
// contains this process.
std::uint64_t least_of(const fs::path& root, std::initializer_list<std::string_view> names,
                       std::uint64_t (*measure)(const fs::path&)) {
  const std::uint64_t kib = sum_of(root / "proc/meminfo", names);
  std::uint64_t least = kib == 0 ? UINT64_MAX : kib * kKiB;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool first_version = line.find(":memory:") != std::string::npos;
    if (first_version || line.starts_with("0::")) {
      fs::path folder = root / (first_version ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
      for (const fs::path& part :
           fs::path("." + line.substr(std::min(line.find('/'), line.size())))) {
        least = std::min(least, measure(folder /= part));
      }
    }
  }
  return least;
}

}  // namespace

std::uint64_t available_memory(const fs::path& root) {
  return least_of(root, {"MemAvailable:", "SwapFree:"}, room_in_group);
}

std::uint64_t total_memory(const fs::path& root) {
  return least_of(root, {"MemTotal:"}, limit_of_group);
}

}  // namespace libzap
