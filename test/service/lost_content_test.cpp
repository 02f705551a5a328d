// Handles whose region goes back to an earlier content.
#include <fcntl.h>

#include <thread>

#include "support/file.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

const std::string kConfig =
    "state_dir: state\nregions:\n- {name: r, size: 8M, persist: true}\n"
    "- {name: v, size: 8M, persist: true, versioned: true}";

TEST_P(Regions, AReaderIsToldOnceOfACrashAndNotOfACleanRestart) {
  Daemon daemon({any_port()}, kConfig);
  const RegionClient client = daemon.client();
  const Region reader = client.open("r", Access::kRead);
  const Region idle = client.open("r");
  const Region writer = client.open("r");
  write_text(writer, 0, "old");
  EXPECT_EQ(read_text(reader, 0, 3), "old");
  daemon.restart();
  write_text(writer, 0, "new");
  EXPECT_EQ(read_text(reader, 0, 3), "new");

  daemon.restart(SIGKILL);
  expect_error([&] { read_text(reader, 0, 3); }, ZAP_ERR_FLUSH, "what was read from 'r'");
  expect_error([&] { read_text(writer, 0, 3); }, ZAP_ERR_FLUSH, "what was written to 'r'");
  for (const Region* each : {&reader, &idle, &writer}) {
    EXPECT_EQ(read_text(*each, 0, 3), "old");
  }
  expect_error([&] { writer.sync(); }, ZAP_ERR_FLUSH, "what was written to 'r'");
  writer.sync();
}

// Even what was synced is lost then, and the daemon has stopped cleanly.
TEST(LostContent, ARollBackToABackupIsReported) {
  Daemon daemon(kOnShm, kConfig);
  const RegionClient client = daemon.client();
  const Region raw = client.open("r");
  Region versioned = client.open("v");
  const auto put = [&](const char* text) {
    write_text(raw, 0, text);
    store_text(versioned, text);
    raw.sync();
    versioned.sync();
  };
  put("old");
  const std::string raw_backup = slurp(daemon.stored("r"));
  const std::string versioned_backup = slurp(daemon.stored("v"));
  put("new");
  daemon.restart(SIGKILL);
  raw.sync();
  daemon.stop();
  std::ofstream(daemon.stored("r")) << raw_backup;
  std::ofstream(daemon.stored("v")) << versioned_backup;
  daemon.start();

  expect_error([&] { read_text(raw, 0, 3); }, ZAP_ERR_FLUSH, "may have lost");
  EXPECT_EQ(read_text(raw, 0, 3), "old");
  Region other = client.open("v");
  EXPECT_GT(store_text(other, "newer"), 2U);
  expect_error([&] { load_text(versioned); }, ZAP_ERR_FLUSH, "lost generation 2");
  EXPECT_EQ(load_text(versioned), "newer");
}

TEST(LostContent, AFallBackToADaemonWithACopyOfTheCheckpointsIsReported) {
  Daemon first(kOnSock, kConfig);
  first.restart();
  Daemon second({}, "listen: 'sock:127.0.0.1:0'\n" + kConfig);
  fs::copy(first.path("state"), second.path("state"));
  second.start();
  const RegionClient client({first.address(), second.address()});
  const Region raw = client.open("r");
  Region versioned = client.open("v");
  write_text(raw, 0, "first");
  store_text(versioned, "first");
  const RegionClient elsewhere = second.client();
  for (Region other = elsewhere.open("v"); store_text(other, "second") < 2;) {
  }
  first.stop();
  expect_error([&] { read_text(raw, 0, 5); }, ZAP_ERR_FLUSH, "may have lost");
  expect_error([&] { load_text(versioned); }, ZAP_ERR_FLUSH, "lost generation 1");
}

TEST(LostContent, AVersionThatACrashHasKeptIsNoLoss) {
  Daemon daemon(kOnShm, kConfig);
  const RegionClient client = daemon.client();
  Region writer = client.open("v");
  store_text(writer, "kept");
  client.open("v").sync();
  daemon.restart(SIGKILL);
  const Region reader = client.open("v", Access::kRead);
  EXPECT_EQ(load_text(reader), "kept");
  daemon.restart(SIGKILL);
  store_text(writer, "next");
  EXPECT_EQ(load_text(reader), "next");
}

TEST(LostContent, ZapctlFailsAReadThatSpansACrash) {
  Daemon daemon(kOnSock, kConfig);
  const RegionClient client = daemon.client();
  client.open("r").sync();
  write_text(client.open("r"), 0, std::string(8 * kMiB, 'B'));
  ASSERT_EQ(mkfifo(daemon.path("pipe").c_str(), 0600), 0);
  Process reader(daemon.ctl({"read", "r", "-o", daemon.path("pipe")}));
  const File pipe = File::open(daemon.path("pipe"), O_RDONLY);
  std::vector<unsigned char> bytes(8 * kMiB);
  EXPECT_EQ(pipe.read(MutableBytes(bytes).first(1)), 1U);
  daemon.restart(SIGKILL);
  bytes.resize(pipe.read(bytes));
  EXPECT_EQ(reader.wait(), 3);
  EXPECT_THAT(reader.err(), HasSubstr("may have lost"));
  EXPECT_EQ(std::ranges::count(bytes, 'B'), std::ssize(bytes));
}

// Another thread's small reads take the one report for themselves, at least in some rounds.
TEST(LostContent, ALongReadNeverSplicesWhileAnotherThreadUsesItsHandle) {
  Daemon daemon(kOnSock, kConfig);
  const RegionClient client = daemon.client();
  client.open("r").sync();
  for (int round = 0; round < 5; ++round) {
    write_text(client.open("r"), 0, std::string(8 * kMiB, 'B'));
    const Region region = client.open("r", Access::kRead);
    std::atomic<unsigned> whole_reads = 0;
    const auto read_until_zeros = [&](std::size_t length) {
      for (std::string text(length, 'B'); text[0] == 'B'; whole_reads += length > 1 ? 1 : 0) {
        if (zap_region_read(region.get(), 0, text.data(), length) != ZAP_ERR_OK) {
          text[0] = 'B';
        } else {
          ASSERT_EQ(text.front(), text.back());
        }
      }
    };
    const std::jthread small(read_until_zeros, 1);
    const std::jthread large(read_until_zeros, 8 * kMiB);
    wait_for([&] { return whole_reads > 0; }, "a read");
    daemon.restart(SIGKILL);
  }
}

// The daemon takes in the release, and then other writers, before it has sent all of the reads.
TEST(LostContent, ReadsThatOutliveAHoldsHandleAreOfItsVersion) {
  const Daemon daemon(kOnSock, kConfig);
  const RegionClient writer = daemon.client();
  Region region = writer.open("v");
  store_text(region, std::string(8 * kMiB, 'A'));
  const Group group = Group::passive();
  const RegionClient client({daemon.address()}, {.group = group});
  const Map map = Map::allocate(8 * kMiB);
  std::vector<Future<void>> reads;
  {
    const Region held = client.open("v").hold().first;
    while (reads.size() < 8) {
      reads.push_back(held.read(0, map, map.bytes()));
    }
  }
  std::ignore = reads.front().wait_for(0ms);
  for (const char letter : {'B', 'C'}) {
    store_text(region, std::string(8 * kMiB, letter));
  }
  for (Future<void>& read : reads) {
    read.get();
  }
  EXPECT_EQ(std::ranges::count(map.bytes(), std::byte{'A'}), 8 * kMiB);
}

}  // namespace
}  // namespace libzap::test
