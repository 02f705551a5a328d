// Blocking calls, which run in the caller's thread.
#include <sys/resource.h>
#include <sys/wait.h>

#include <future>
#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

const std::string kRegion = "regions: {name: r, size: 64K}";

void make_a_run_of_calls(const Region& region) {
  for (int count = 0; count < 300; ++count) {
    read_text(region, 0, 8);
  }
}

TEST_P(Regions, ThreadsShareAHandleWithAsynchronousCalls) {
  constexpr std::uint64_t kThreads = 3;
  constexpr std::uint64_t kRounds = 60;
  const Daemon daemon({any_port()}, kRegion);
  const RegionClient client = daemon.client();
  Region region = client.open("r");
  const auto work = [&](std::uint64_t thread) {
    std::string text(8, ' ');
    const Map map(std::as_writable_bytes(std::span(text)));
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      fmt::format("{:4}{:4}", thread, round).copy(text.data(), text.size());
      Future<void> written;
      if (round % 20 == 19) {
        written = region.write(8 * thread, map, map.bytes());
      } else {
        write_text(region, 8 * thread, text);
      }
      EXPECT_EQ(read_text(region, 8 * thread, 8), text);
      region.fetch_add(0, 1);
    }
  };
  std::vector<std::future<void>> threads;
  for (std::uint64_t thread = 1; thread <= kThreads; ++thread) {
    threads.push_back(std::async(std::launch::async, work, thread));
  }
  std::ranges::for_each(threads, &std::future<void>::get);
  EXPECT_EQ(region.fetch_add(0, 0), kThreads * kRounds);
}

TEST(PlainCalls, AfterARunOfThemTheClientGoesToSleepAndStillHearsOfALoss) {
  Daemon daemon(kOnSock, kRegion);
  std::atomic<bool> lost = false;
  zap_client_options options{};
  options.size = sizeof options;
  options.context = &lost;
  options.on_loss = [](zap_err_t /*status*/, const char* /*cause*/, void* flag) {
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  const char* address = daemon.address().c_str();
  zap_client_t made = nullptr;
  ASSERT_EQ(zap_client_connect(&made, &address, 1, &options), ZAP_ERR_OK);
  const RegionClient client(made);
  const Region region = client.open("r");

  make_a_run_of_calls(region);
  const auto sleeps_through = [] {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_SELF, &before);
    std::this_thread::sleep_for(200ms);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw < 10;
  };
  wait_for(sleeps_through, "the client's threads to sleep");
  make_a_run_of_calls(region);
  daemon.stop(SIGKILL);
  wait_for([&] { return lost.load(); }, "the notice");
}

TEST(PlainCalls, OneThatGetsNoAnswerAfterARunOfThemTimesOut) {
  const Daemon daemon(kOnSock, kRegion);
  const RegionClient client = daemon.client("", 2s);
  const Region region = client.open("r");
  make_a_run_of_calls(region);
  daemon.process().pause();
  expect_error([&] { read_text(region, 0, 8); }, ZAP_ERR_TIMEOUT, "did not answer");
  daemon.process().signal(SIGCONT);
}

// The group's only thread is held in a callback, and the daemon is stopped.
TEST(PlainCalls, OnShmTheyNeedNoOtherThreadButAreStillRefusedInACallback) {
  const Daemon daemon(kOnShm, kRegion);
  const Group group({.threads = 1});
  const RegionClient client(daemon.address(), {.group = group, .timeout = kPatience});
  Region region = client.open("r");
  read_text(region, 0, 1);
  struct Held {
    zap_region_t region;
    std::promise<zap_err_t> status{};
    std::promise<void> released{};
  } held{region.get()};
  const auto hold = [](zap_err_t /*status*/, void* context) {
    Held& self = *static_cast<Held*>(context);
    const auto released = self.released.get_future();
    char byte = 0;
    self.status.set_value(zap_region_read(self.region, 0, &byte, 1));
    released.wait();
  };
  std::array<std::byte, 1> byte{};
  const Map map(byte);
  auto status = held.status.get_future();
  ASSERT_EQ(zap_region_read_async(region.get(), 0, map.get(), byte.data(), 1, hold, &held),
            ZAP_ERR_OK);
  EXPECT_EQ(status.get(), ZAP_ERR_BUSY);
  daemon.process().pause();
  write_text(region, 8, "direct");
  EXPECT_EQ(read_text(region, 8, 6), "direct");
  EXPECT_EQ(region.compare_swap(0, 0, 7), 0U);
  EXPECT_EQ(region.fetch_add(0, 1), 7U);
  daemon.process().signal(SIGCONT);
  held.released.set_value();
  region.read(0, map, byte).get();
}

// The thread that writes may hold any of the handle's locks at the fork.
TEST(PlainCalls, AChildUsesItsParentsHandlesOnAConnectionOfItsOwn) {
  const Daemon daemon(kOnShm + kOnSock, kRegion);
  for (const std::size_t index : {0U, 1U}) {
    const RegionClient client(daemon.address(index), {.timeout = kPatience});
    const Region region = client.open("r");
    std::array<std::byte, 1> byte{};
    const Map map(byte);
    region.read(0, byte);
    std::optional<std::jthread> writer;
    if (!is_sanitized()) {  // whose own locks a fork can leave held
      writer.emplace([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          write_text(region, 0, std::string(56 * kKiB, 'w'));
          region.write(0, map, byte).get();
        }
      });
    }
    for (int count = 0; count < (writer ? 200 : 1); ++count) {
      const pid_t child = fork();
      if (child == 0) {
        alarm(20);
        // The thread sanitizer lets no child of a process with threads start any.
        const bool works = build_flags().find("=thread") != std::string::npos ||
                           (zap_region_write(region.get(), 60'000, "c", 1) == ZAP_ERR_OK &&
                            zap_region_read(region.get(), 60'000, byte.data(), 1) == ZAP_ERR_OK &&
                            byte[0] == std::byte{'c'});
        zap_region_close(region.get());
        zap_client_free(client.get());
        _exit(works ? 0 : 1);
      }
      int status = -1;
      waitpid(child, &status, 0);
      ASSERT_EQ(status, 0);
    }
  }
}

TEST_P(Regions, AnInterruptEndsAWaitForASuspendedDaemonAndTheClientGoesOn) {
  const Daemon daemon({any_port()}, kRegion);
  const RegionClient client = daemon.client("", 1h);
  const Region region = client.open("r");
  unsigned checks = 0;
  const zap_interrupt interrupt{
      [](void* count) { return ++*static_cast<unsigned*>(count) % 3 == 0; }, &checks};
  daemon.process().pause();
  EXPECT_EQ(zap_set_interrupt(&interrupt), nullptr);
  expect_error([&] { std::ignore = client.list(); }, ZAP_ERR_INTERRUPTED, "interrupted");
  expect_error([&] { std::ignore = client.open("r"); }, ZAP_ERR_INTERRUPTED, "interrupted");
  // That has ended the connection, so a read soon waits for a new one.
  expect_error(
      [&] {
        while (true) {
          read_text(region, 0, 60'000);
        }
      },
      ZAP_ERR_INTERRUPTED, "interrupted");
  EXPECT_EQ(zap_set_interrupt(nullptr), &interrupt);
  daemon.process().signal(SIGCONT);
  write_text(region, 0, "back");
  EXPECT_EQ(read_text(region, 0, 4), "back");
}

// Returns how many bytes of its shared memory a process has in huge pages.
std::uint64_t huge_bytes_of(const Process& process) {
  const std::string sizes = slurp(fmt::format("/proc/{}/smaps_rollup", process.pid()));
  const std::string name = "ShmemPmdMapped:";
  return kKiB * std::stoull(sizes.substr(sizes.find(name) + name.size()));
}

TEST(HugePages, StatSaysWhatTheKernelSays) {
  const Daemon daemon(kOnShm, kRegion);
  const RegionClient client = daemon.client();
  client.create("large", 5 * kMiB);
  const std::uint64_t huge = client.stat("large").huge_bytes;
  EXPECT_EQ(daemon.ask({"stat", "large"})["huge_pages"], huge > 0);
  EXPECT_EQ(daemon.ask({"stat", "r"})["huge_pages"], false);

  const Region region = client.open("large");
  EXPECT_EQ(address_of(region.map().data()) % (2 * kMiB), 0U);
  const Daemon other(kOnSock, kRegion);
  const RegionClient remote = other.client();
  remote.create("large", 5 * kMiB);
  read_text(remote.open("large"), 0, 5 * kMiB);  // so that the daemon has mapped each page
  EXPECT_EQ(remote.stat("large").huge_bytes, huge_bytes_of(other.process()));
}

}  // namespace
}  // namespace libzap::test
