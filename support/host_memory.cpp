#include "support/host_memory.hpp"

#include <algorithm>
#include <fstream>

#include "support/bytes.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

namespace fs = std::filesystem;

// Of the numbers that follow those words.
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

// In either version's files. The cache of other files does not count, as it gives way.
std::uint64_t room_in_group(const fs::path& folder) {
  std::string text;
  const bool second_version = static_cast<bool>(std::ifstream(folder / "memory.max") >> text);
  std::ifstream(folder / "memory.limit_in_bytes") >> text;
  const std::uint64_t limit = parse_number(text).value_or(UINT64_MAX);
  const std::uint64_t used = second_version
                                 ? sum_of(folder / "memory.stat", {"anon", "shmem"})
                                 : sum_of(folder / "memory.stat", {"total_rss", "total_shmem"});
  return limit - std::min(limit, used);
}

}  // namespace

std::uint64_t available_memory(const fs::path& root) {
  const std::uint64_t kib = sum_of(root / "proc/meminfo", {"MemAvailable:", "SwapFree:"});
  std::uint64_t least = kib == 0 ? UINT64_MAX : kib * kKiB;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool first_version = line.find(":memory:") != std::string::npos;
    if (first_version || line.starts_with("0::")) {
      fs::path folder = root / (first_version ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
      for (const fs::path& part :
           fs::path("." + line.substr(std::min(line.find('/'), line.size())))) {
        least = std::min(least, room_in_group(folder /= part));
      }
    }
  }
  return least;
}

}  // namespace libzap
