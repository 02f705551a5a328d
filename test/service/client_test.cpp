// The client library, against a real daemon.
#include <thread>

#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

const std::string kOnePersistent =
    "state_dir: state\nregions: {name: kept, size: 64K, persist: on}";

TEST_P(Regions, ARegionIsMadeWrittenReadAndRemoved) {
  const Daemon daemon({any_port()});
  const RegionClient client = daemon.client();
  const std::string data = noise(5 * kMiB + 3);
  client.create("r", data.size() + 13);
  expect_error([&] { client.create("r", 1); }, ZAP_ERR_EXISTS, "already exists");
  Region region = client.open("r");
  write_text(region, 13, data);
  EXPECT_TRUE(read_text(region, 0, region.size()) == std::string(13, 0) + data);
  write_text(region, region.size(), "");
  expect_error([&] { write_text(region, 14, data); }, ZAP_ERR_REMOTE_LEN, "outside 'r'");
  expect_error([&] { read_text(region, UINT64_MAX, 2); }, ZAP_ERR_REMOTE_LEN, "outside 'r'");
  expect_error([&] { write_text(client.open("r", Access::kRead), 0, "x"); },
               ZAP_ERR_REMOTE_PERMISSION, "only to read");

  EXPECT_EQ(region.fetch_add(0, 5), 0U);
  EXPECT_EQ(region.compare_swap(0, 4, 9), 5U);
  EXPECT_EQ(region.compare_swap(0, 5, 9), 5U);
  EXPECT_EQ(region.fetch_add(0, 0), 9U);
  expect_error([&] { region.fetch_add(4, 1); }, ZAP_ERR_PARAMETER, "multiple of 8");

  client.remove("r");
  expect_error([&] { write_text(region, 0, "x"); }, ZAP_ERR_REMOTE_MAP, "has been removed");
  client.create("r", region.size());
  expect_error([&] { write_text(region, 0, "x"); }, ZAP_ERR_REMOTE_MAP, "made anew");
  expect_error([&] { region.fetch_add(0, 1); }, ZAP_ERR_REMOTE_MAP, "made anew");
  EXPECT_EQ(read_text(client.open("r"), 0, 16), std::string(16, 0));
}

TEST_P(Regions, AsynchronousOperationsKeepTheirOrderAcrossACleanRestart) {
  Daemon daemon({any_port()}, kOnePersistent);
  const RegionClient client = daemon.client();
  const Region region = client.open("kept");
  constexpr std::size_t kCount = 200;
  std::vector<std::uint64_t> words(2 * kCount);
  const Map map(std::as_writable_bytes(std::span(words)));
  const auto word = [&](std::size_t index) { return map.bytes().subspan(8 * index, 8); };
  std::vector<Future<void>> pending;
  for (std::size_t index = 0; index < kCount; ++index) {
    if (index == kCount / 2) {
      EXPECT_TRUE(pending.back().wait_for(kPatience));
      daemon.stop();
    }
    words[index] = index + 1;
    pending.push_back(region.write(0, map, word(index)));
    pending.push_back(region.read(0, map, word(kCount + index)));
  }
  daemon.start();
  for (Future<void>& each : pending) {
    each.get();
  }
  // An adapter's read may see a write that was started after it, but never misses an earlier one.
  for (std::size_t index = 0; index < kCount; ++index) {
    EXPECT_GE(words[kCount + index], index + 1);
  }
  EXPECT_EQ(client.open("kept").fetch_add(0, 0), kCount);
  region.sync();
}

TEST(RegionClient, ThreadsShareOneClientInEachKindOfGroup) {
  const Daemon daemon(kOnSock);
  for (const bool passive : {false, true}) {
    const Group group = passive ? Group::passive() : Group();
    const RegionClient client(daemon.address(), {group});
    Region region = client.open("default");
    const std::uint64_t before = region.fetch_add(0, 0);
    const auto work = [&](unsigned thread) {
      for (unsigned round = 0; round < 100; ++round) {
        const std::string data = noise(round % 2 == 0 ? 100 : 20'000, round + thread);
        write_text(region, thread * 32 * kKiB, data);
        EXPECT_TRUE(read_text(region, thread * 32 * kKiB, data.size()) == data);
        region.fetch_add(0, 1);
      }
    };
    std::vector<std::jthread> threads;
    for (const unsigned thread : {1, 2, 3}) {
      threads.emplace_back(work, thread);
    }
    threads.clear();
    EXPECT_EQ(region.fetch_add(0, 0), before + 300);
  }
}

TEST(RegionClient, OnlyOverShmIsThereAPointerIntoTheRegion) {
  const Daemon daemon(kOnSock + kOnShm);
  const RegionClient far = daemon.client();
  const Region remote = far.open("default");
  expect_error([&] { std::ignore = remote.map(); }, ZAP_ERR_NOT_SUPPORTED, "needs shm");

  const RegionClient near(daemon.address(1));
  const Region local = near.open("default");
  const std::span<std::byte> memory = local.map();
  EXPECT_EQ(local.map().data(), memory.data());
  memory.back() = std::byte{'a'};
  EXPECT_EQ(read_text(remote, kMiB - 1, 1), "a");
  write_text(remote, 0, "b");
  EXPECT_EQ(memory.front(), std::byte{'b'});
}

TEST(RegionClient, ItFallsBackAtTheStartAndWhenItsAddressFails) {
  Daemon daemon(kOnSock + kOnShm, kOnePersistent);
  const std::string closed = Listener("shm:localhost:0").address();
  const RegionClient client({closed, daemon.address(0), daemon.address(1)});
  EXPECT_EQ(client.address(), daemon.address(0));
  const Region region = client.open("kept");
  write_text(region, 0, "kept");

  daemon.stop();
  const Process narrower({"zapd", "-c", daemon.path("zapd.yaml"), "-x", daemon.address(1)});
  EXPECT_EQ(read_text(region, 0, 4), "kept");
  EXPECT_EQ(client.address(), daemon.address(1));
}

TEST(RegionClient, ACrashThatLostAWriteIsReportedOnceAndNoSyncVouchesForIt) {
  Daemon daemon(kOnShm, kOnePersistent);
  const RegionClient client = daemon.client();
  const Region careful = client.open("kept");
  const Region careless = client.open("kept");
  const Region fleeting = client.open("default");
  write_text(careful, 0, "a");
  careful.sync();
  write_text(careless, 1, "b");
  daemon.stop(SIGKILL);
  daemon.start();
  careful.sync();
  expect_error([&] { careless.sync(); }, ZAP_ERR_FLUSH, "may have lost");
  EXPECT_EQ(read_text(careless, 0, 2), std::string("a\0", 2));
  careless.sync();
  expect_error([&] { read_text(fleeting, 0, 1); }, ZAP_ERR_REMOTE_MAP, "made anew");
}

TEST(RegionClient, NoSyncVouchesForStoresThatACrashHasLost) {
  Daemon daemon(kOnShm, kOnePersistent);
  const RegionClient client = daemon.client();
  const Region region = client.open("kept");
  region.sync();
  region.map()[0] = std::byte{1};
  daemon.restart(SIGKILL);
  expect_error([&] { std::ignore = region.map(); }, ZAP_ERR_FLUSH, "may have been lost");
  EXPECT_EQ(region.map()[0], std::byte{0});
  expect_error([&] { region.sync(); }, ZAP_ERR_FLUSH, "may have been lost");
  region.sync();
}

TEST(RegionClient, AnAtomicOfUnknownOutcomeIsReportedAndNotSentAgain) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client("", 1s);
  Region region = client.open("default");
  daemon.process().pause();
  expect_error([&] { region.fetch_add(0, 1); }, ZAP_ERR_FLUSH, "may or may not");
  expect_error([&] { read_text(region, 0, 8); }, ZAP_ERR_TIMEOUT, daemon.address());
  daemon.process().signal(SIGCONT);
  const std::uint64_t found = region.fetch_add(0, 10);
  EXPECT_LE(found, 1U);
  EXPECT_EQ(region.fetch_add(0, 0), found + 10);
}

TEST(RegionClient, ItGivesUpOnADaemonThatStaysAwayAndFreeingItEndsWhatWaits) {
  Daemon daemon(kOnShm);
  const RegionClient hasty = daemon.client("", 1s);
  const Region first = hasty.open("default");
  auto patient = std::make_optional(daemon.client());
  const Region second = patient->open("default");
  daemon.stop();
  expect_error([&] { std::ignore = hasty.list(); }, ZAP_ERR_CONNECT, "Connection refused");

  const Map map = Map::allocate(8);
  Future<void> read = second.read(0, map, map.bytes());
  patient.reset();
  expect_error([&] { read.get(); }, ZAP_ERR_NOT_CONNECTED, "has been freed");
}

// The first is under way when the daemon dies, and the second waits for it to come back.
TEST(RegionClient, OperationsThatAreSentAgainOutliveTheirMapAndTheirHandle) {
  Daemon daemon(kOnSock, kOnePersistent);
  const RegionClient client = daemon.client();
  std::vector<Future<void>> reads;
  {
    const Region region = client.open("kept");
    region.sync();
    const Map first = Map::allocate(8);
    const Map second = Map::allocate(8);
    daemon.process().pause();
    reads.push_back(region.read(0, first, first.bytes()));
    daemon.stop(SIGKILL);
    reads.push_back(region.read(0, second, second.bytes()));
  }
  daemon.start();
  for (Future<void>& read : reads) {
    expect_error([&] { read.get(); }, ZAP_ERR_MAPPING, "unmapped");
  }
}

// One after another, their timeouts would add up to more than the test's patience.
TEST(RegionClient, ManyRegionsGiveUpTogether) {
  Daemon daemon(kOnShm);
  const RegionClient client = daemon.client("", 1s);
  std::vector<Region> regions;
  while (std::ssize(regions) < 2 * kPatience / 1s) {
    regions.push_back(client.open("default"));
  }
  daemon.stop();
  const Map map = Map::allocate(8);
  Future<void> last;
  for (const Region& region : regions) {
    last = region.read(0, map, map.bytes());
  }
  ASSERT_TRUE(last.wait_for(kPatience));
  expect_error([&] { last.get(); }, ZAP_ERR_CONNECT, "Connection refused");
}

TEST(RegionClient, AServerThatIsNoZapdIsNamedAsSuch) {
  const RpcServer other("sock:127.0.0.1:0", Service());
  expect_error([&] { const RegionClient client(other.address()); }, ZAP_ERR_NOT_SUPPORTED,
               "not a zapd");
}

TEST(RegionClient, TheExampleCountsItsRuns) {
  const Daemon daemon(kOnSock, "regions: {name: visits, size: 4K}");
  EXPECT_EQ(expect_success({"docs/examples/count_visits", daemon.address()}), "visit 1\n");
  EXPECT_EQ(expect_success({"docs/examples/count_visits", daemon.address()}), "visit 2\n");
}

}  // namespace
}  // namespace libzap::test
