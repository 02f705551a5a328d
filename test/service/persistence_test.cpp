#include <random>
#include <thread>

#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

Words checkpoints_in(const std::string& folder) {
  Words files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename() != "lock" && entry.path().filename() != "last-stop") {
      files.push_back(entry.path());
    }
  }
  return files;
}

// Writes and syncs one numbered record after another, each in a new place, until the daemon dies.
struct Journal {
  static constexpr std::size_t kRecord = 16;

  [[nodiscard]] std::size_t offset() const { return start + kRecord * acknowledged; }
  [[nodiscard]] std::string next() const { return noise(kRecord, offset()); }

  void check(const Region& region) const {
    Journal replay{start};
    std::string expected;
    for (; replay.acknowledged < acknowledged; ++replay.acknowledged) {
      expected += replay.next();
    }
    EXPECT_TRUE(read_text(region, start, expected.size()) == expected) << "from " << start;
  }

  void run_raw(const Daemon& daemon) try {
    RawClient client(daemon.address());
    client.log_in(daemon, "");
    const Remote remote = client.open("default", kReadWrite);
    while (acknowledged < 16'000 &&
           RawClient::write(remote, Memory(next()), offset()) == ZAP_ERR_OK) {
      client.call(region::Method::kSync, encode(region::Target{"default"}));
      ++acknowledged;
    }
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), ZAP_ERR_NOT_CONNECTED) << error.what();
  }

  void run_zapctl(const Daemon& daemon, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Process zapctl(daemon.ctl({"write", "default", daemon.put("record", next()), "--sync",
                                 "--offset", std::to_string(offset())}));
      wait_for([&] { return zapctl.exited() || stop.stop_requested(); }, "zapctl");
      acknowledged += zapctl.exited() && zapctl.wait() == 0 ? 1 : 0;
    }
  }

  std::size_t start;
  std::atomic<std::size_t> acknowledged = 0;
};

// As a plain peer, from one completion to the next.
struct Scribbler {
  Scribbler(const std::string& address, std::size_t offset)
      : peer(address.substr(0, address.find(':'))) {
    must(peer.connect(address));
    const Remote remote{peer.ep(), peer.skip_to(ZAP_EVENT_RENDEZVOUS).map};
    thread = std::jthread([this, remote, offset] {
      for (unsigned seed = 0; remote.write(memory, offset + seed % 999) == ZAP_ERR_OK; ++seed) {
        if (peer.next().status != ZAP_ERR_OK) {
          return;
        }
      }
    });
  }

  Memory memory{noise(64 * kKiB)};
  Peer peer;
  std::jthread thread;
};

TEST(Persistence, EverySyncedWriteSurvivesAHundredKills) {
  Daemon daemon(kOnShm + kOnSock,
                "state_dir: state\ncheckpoint_interval: 20ms\n"
                "regions: {name: default, size: 1M, persist: true}");
  Journal by_zapctl{0};
  Journal by_calls{256 * kKiB};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same in each run
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    {
      const Scribbler over_shm(daemon.address(0), 600 * kKiB);
      const Scribbler over_sock(daemon.address(1), 800 * kKiB);
      const std::size_t before = by_zapctl.acknowledged;
      std::jthread first([&](const std::stop_token& stop) { by_zapctl.run_zapctl(daemon, stop); });
      const std::jthread second([&] { by_calls.run_raw(daemon); });
      if (round % 4 == 0) {  // however slow the host, some rounds must have something to lose
        wait_for([&] { return by_zapctl.acknowledged > before; }, "a synced write");
      }
      std::this_thread::sleep_for(1us * (random() % 60'000));
      daemon.stop(SIGKILL);
      first.request_stop();
    }
    daemon.start();
    const RegionClient client = daemon.client();
    by_zapctl.check(client.open("default"));
    by_calls.check(client.open("default"));
  }
  EXPECT_GE(by_zapctl.acknowledged, 25U);
  EXPECT_GE(by_calls.acknowledged, 25U);
}

TEST(Persistence, AFullDiskFailsTheSyncAndKeepsThePreviousCheckpoint) {
  const Folder mount;
  Process holder({"/bin/sh", "-c", "exec unshare -rm sh -c \"$0\"",
                  "mount -t tmpfs -o size=1m none " + mount.path() + " && echo mounted >&2 && " +
                      "exec sleep 300"});
  wait_for([&] { return holder.exited() || holder.err() == "mounted\n"; }, "the mount");
  if (holder.exited()) {
    GTEST_SKIP() << "it needs a mount namespace: " << holder.err();
  }
  const std::string state = fmt::format("/proc/{}/root{}", holder.pid(), mount.path());
  Daemon daemon(kOnShm, "metrics: 127.0.0.1:0\nstate_dir: " + state +
                            "\nregions: {name: r, size: 300K, persist: true}");
  const Words write = daemon.ctl({"write", "r", "--sync"});
  const std::string old_data = daemon.put("old", noise(300 * kKiB, 1));
  const std::string new_data = daemon.put("new", noise(300 * kKiB, 2));
  expect_success(write + Words{old_data});
  const std::string file = checkpoints_in(state).at(0);
  const std::string before = slurp(file);

  std::ofstream(state + "/filler") << noise(600 * kKiB);
  expect_failure(write + Words{new_data}, 1, "No space left on device");
  EXPECT_TRUE(slurp(file) == before);
  EXPECT_THAT(checkpoints_in(state), testing::UnorderedElementsAre(file, state + "/filler"));
  EXPECT_THAT(daemon.get("/healthz"), testing::AllOf(HasSubstr(" 503 "), HasSubstr("No space")));
  daemon.process().signal(SIGTERM);
  daemon.process().await("a second signal");
  daemon.process().signal(SIGTERM);
  EXPECT_EQ(daemon.process().wait(), 1);

  daemon.start();
  expect_success(daemon.ctl({"verify", "r", old_data}));
  expect_failure(write + Words{new_data}, 1, "No space left on device");
  fs::remove(state + "/filler");
  expect_success(daemon.ctl({"sync", "r"}));
  EXPECT_THAT(daemon.get("/healthz"), HasSubstr(" 200 "));
}

TEST(Persistence, TheIntervalSavesAPlainPeersWriteAndSoDoesACleanStop) {
  const std::string regions = "\nregions: {name: default, size: 4K, persist: true}";
  Daemon daemon(kOnShm, "state_dir: a/b\ncheckpoint_interval: 10ms" + regions);
  const RegionClient client = daemon.client();
  client.open("default").sync();
  const auto of_zeros = client.stat("default").checkpoint;
  expect_success({"zapd", "-m", "writer", "-x", daemon.address()});
  // The bytes are in the file before their record is whole, so it also waits for the new time.
  wait_for(
      [&] {
        const Words files = checkpoints_in(daemon.path("a/b"));
        return files.size() == 1 && files[0].ends_with(".zap") &&
               slurp(files[0]).find("QUICK") != std::string::npos &&
               client.stat("default").checkpoint != of_zeros;
      },
      "a checkpoint");
  daemon.stop(SIGKILL);
  daemon.configure("state_dir: a/b\ncheckpoint_interval: 1h" + regions);
  daemon.start();
  expect_success({"zapd", "-m", "reader", "-x", daemon.address()});
  write_text(daemon.client().open("default"), 4090, "at end");
  daemon.stop();
  daemon.start();
  EXPECT_EQ(read_text(daemon.client().open("default"), 4090, 6), "at end");
}

TEST(Persistence, AnyNameWorksAsTextInAnswersOnDiskAndInMetrics) {
  const Words names{"-n",
                    ".",
                    "../x",
                    "../y",
                    "/",
                    "A\"B",
                    "a\"b",
                    "a\\n",
                    "lock",
                    "naïve",
                    std::string(255, 'z')};
  Daemon daemon(kOnShm, "state_dir: state\nmetrics: 127.0.0.1:0");
  for (const std::string& name : names) {
    expect_success(daemon.ctl({"create", "--size", "300", "--persist"}) + Words{"--", name});
    write_text(daemon.client().open(name), 0, name);
  }
  daemon.client().create("fleeting", 1);
  daemon.stop();
  EXPECT_EQ(checkpoints_in(daemon.path("state")).size(), names.size());
  EXPECT_THAT(checkpoints_in(daemon.path("")), testing::SizeIs(2));  // state and zapd.yaml

  daemon.start();
  Words listed;
  for (const json& region : daemon.ask({"ls"})) {
    listed.push_back(region["name"]);
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(names + Words{"default"}));
  const std::string response = daemon.get("/metrics");
  for (const char* label : {R"("../x")", R"("a\"b")", R"("a\\n")", R"("naïve")"}) {
    EXPECT_THAT(response,
                HasSubstr(fmt::format("zapd_region_size_bytes{{region={}}} 300\n", label)));
  }
  expect_good_metrics(daemon);

  const RegionClient client = daemon.client();
  for (const std::string& name : names) {
    EXPECT_EQ(read_text(client.open(name), 0, name.size()), name);
    client.remove(name);
  }
  EXPECT_THAT(checkpoints_in(daemon.path("state")), testing::IsEmpty());
}

TEST(Persistence, ASecondDaemonIsKeptOutOfTheStateFolder) {
  const Daemon daemon(kOnShm, "state_dir: state");
  const Words second{"zapd", "-c", daemon.path("zapd.yaml"), "-x", kOnShm[0]};
  expect_failure(second, 1, daemon.path("state") + "' is locked by another zapd");
  expect_success(second + Words{"--check"});
}

class Format1 : public testing::Test {
 protected:
  Format1() { fs::copy(source_path("test/service/format-1"), daemon_.path("state")); }

  Daemon daemon_{{},
                 "listen: shm:localhost:0\nstate_dir: state\nauth: {keys: {viewer: viewer.key}}"};
};

TEST_F(Format1, ItOpensWholeWithItsRights) {
  daemon_.start();
  const RegionClient client = daemon_.client("viewer");
  const RegionInfo info = client.stat("naïve/1");
  EXPECT_EQ(info.size, 1001U);
  EXPECT_EQ(info.access, Access::kRead);
  EXPECT_TRUE(info.checkpoint.has_value());
  EXPECT_EQ(read_text(client.open("naïve/1", Access::kRead), 0, 1001),
            "format 1" + std::string(990, 0) + "end");
}

TEST_F(Format1, ADamagedOrNewerFileIsRefusedByNameAndLeftAlone) {
  const std::string file = checkpoints_in(daemon_.path("state")).at(0);
  const std::string good = slurp(file);
  const auto changed = [&](std::size_t at) {
    std::string bytes = good;
    ++bytes[at];
    return bytes;
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is damaged"},
      {good.substr(0, good.size() - 1), "is damaged"},
      {good + "x", "is damaged"},
      {changed(0), "is damaged"},
      {good.substr(0, 11) + '\3' + good.substr(12), "has format 3, which needs a newer zapd"},
      {changed(11), "is damaged"},
      {changed(12), "is damaged"},
      {changed(30), "is damaged: its header"},
      {changed(500), "is damaged: its data"},
      {changed(good.size() - 1), "is damaged: its data"},
  };
  for (const auto& [bytes, cause] : cases) {
    std::ofstream(file) << bytes;
    expect_failure(daemon_.command(), 1, fmt::format("'{}' {}", file, cause));
    EXPECT_EQ(slurp(file), bytes);
  }
  std::ofstream(file) << good;
  fs::copy(file, daemon_.path("state/copy.zap"));
  expect_failure(daemon_.command(), 1, "copy.zap' is a second checkpoint of the region 'naïve/1'");
  fs::remove(file);
  expect_failure(daemon_.command(), 1, "copy.zap' is of the region 'naïve/1'");
}

TEST_F(Format1, ADeclarationMayGrowItButNeverCutsOrDropsIt) {
  const auto declare = [&](const std::string& terms) {
    daemon_.configure("listen: shm:localhost:0\nstate_dir: state\nregions: {name: naïve/1, " +
                      terms);
  };
  declare("size: 1000, persist: true}");
  expect_failure(daemon_.command(), 2, "zapd.yaml:3: 'naïve/1' cannot shrink");
  declare("size: 1001}");
  expect_failure(daemon_.command() + Words{"--check"}, 2, "give it 'persist: true'");
  declare("size: 2000, persist: true}");
  daemon_.start();
  EXPECT_EQ(read_text(daemon_.client().open("naïve/1"), 998, 1002), "end" + std::string(999, 0));
}

}  // namespace
}  // namespace libzap::test
