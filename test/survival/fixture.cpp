#include "test/survival/fixture.hpp"

#include <malloc.h>

#include <map>
#include <sstream>

namespace libzap::test {
namespace {

// Rings, regions, and an adapter's queues: none of them counts as the process's own memory.
std::size_t shared_mappings_of(pid_t process) {
  std::istringstream maps(slurp(fmt::format("/proc/{}/maps", process)));
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line[line.find(' ') + 4] == 's' ? 1 : 0;
  }
  return count;
}

// Unlike zapd, this process keeps its free heap, of which other tests have left much.
std::size_t memory_of(pid_t process) {
  if (process != getpid()) {
    return status_bytes(process, "RssAnon");
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Every, Survival, testing::ValuesIn(built_transports()),
                         [](const auto& each) { return each.param; });

void Survival::SetUp() {
  Programs::SetUp();
  if (!allow_descriptors(4096)) {
    GTEST_SKIP() << "it needs 4096 descriptors; raise ulimit -Hn";
  }
}

std::size_t descriptors_of(pid_t process) {
  return std::distance(std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", process)),
                       {});
}

std::size_t status_bytes(pid_t process, const std::string& name) {
  const std::string status = slurp(fmt::format("/proc/{}/status", process));
  return std::stoul(status.substr(status.find(name + ":") + name.size() + 1)) * kKiB;
}

rlim_t set_limit(pid_t process, decltype(RLIMIT_DATA) resource, rlim_t soft) {
  rlimit limit{};
  EXPECT_EQ(prlimit(process, resource, nullptr, &limit), 0);
  const rlim_t before = std::exchange(limit.rlim_cur, soft);
  EXPECT_EQ(prlimit(process, resource, &limit, nullptr), 0);
  return before;
}

bool allow_descriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, count);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

Level::Level(pid_t process)
    : process_(process),
      descriptors_(descriptors_of(process)),
      shared_mappings_(shared_mappings_of(process)),
      bytes_(memory_of(process)) {}

void Level::expect_memory_within(std::size_t slack) const {
  if (!is_sanitized()) {
    EXPECT_LE(memory_of(process_), bytes_ + slack) << "it had " << bytes_;
  }
}

void Level::expect_return(std::size_t slack) const {
  const auto is_back = [&] {
    return descriptors_of(process_) <= descriptors_ &&
           shared_mappings_of(process_) <= shared_mappings_ &&
           (is_sanitized() || memory_of(process_) <= bytes_ + slack);
  };
  EXPECT_NO_THROW(wait_for(is_back, "descriptors and memory"))
      << descriptors_ << " descriptors became " << descriptors_of(process_) << ", "
      << shared_mappings_ << " shared mappings " << shared_mappings_of(process_) << ", and "
      << bytes_ << " bytes " << memory_of(process_);
}

Regular::Regular(const Daemon& daemon)
    : thread_([this, &daemon](const std::stop_token& stop) { visit(daemon, stop); }) {}

void Regular::visit(const Daemon& daemon, const std::stop_token& stop) {
  for (; !stop.stop_requested(); ++rounds_) {
    try {
      const RegionClient client = daemon.client();
      const Region region = client.open("default");
      const std::string value = noise(20'000, rounds_);
      write_text(region, 0, value);
      EXPECT_TRUE(read_text(region, 0, value.size()) == value);
    } catch (const Error& error) {
      ADD_FAILURE() << "a sound client was not served: " << error.what();
    }
    std::this_thread::sleep_for(10ms);
  }
}

void Regular::expect_served() {
  wait_for([&, before = rounds_.load()] { return rounds_ >= before + 2; }, "a sound client's turn");
}

Level level_in_use(const Daemon& daemon) {
  Regular(daemon).expect_served();
  const auto alone = [&] { return json::parse(daemon.client().status())["connections"] == 1; };
  wait_for(alone, "the first clients to leave");
  return Level(daemon.process().pid());
}

PlainClient::PlainClient(const std::string& address)
    : peer(address.substr(0, address.find(':'))), region{peer.ep(), nullptr} {
  must(peer.connect(address));
  region.map = peer.skip_to(ZAP_EVENT_RENDEZVOUS).map;
}

void LogWatch::expect_few_lines(const Process& process) const {
  const std::string log = process.err();
  const auto periods = 1 + (std::chrono::steady_clock::now() - start_) / 10s;
  std::map<std::string, long> counts;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" like this ") != std::string::npos) {
      line.resize(line.rfind(" ("));
    }
    std::erase_if(line, [](char letter) { return letter >= '0' && letter <= '9'; });
    ++counts[line];
  }
  EXPECT_LT(counts.size(), 10U) << log;
  for (const auto& [kind, count] : counts) {
    EXPECT_LE(count, 11 * periods) << kind;  // one over, where two threads begin a period
  }
}

}  // namespace libzap::test
