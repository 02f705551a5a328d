// Descriptors and memory run out.
#include <list>

#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

bool checks_types_through_a_pipe() { return build_flags().find("undefined") != std::string::npos; }
constexpr const char* kAborts = "a sanitizer aborts where an allocation would fail";
constexpr const char* kNeedsDescriptors =
    "the undefined-behaviour sanitizer takes every object for invalid when it cannot open a pipe";

TEST_P(Survival, WithSixtyFourDescriptorsAndTwoHundredClientsItNeitherSpinsNorStaysDown) {
  if (checks_types_through_a_pipe()) {
    GTEST_SKIP() << kNeedsDescriptors;
  }
  const Setting poll("ZAP_POLL", "sleep");
  const LogWatch log;
  Daemon daemon({any_place()});
  const Process& server = daemon.process();
  const Level level = level_in_use(daemon);
  {
    const RegionClient early = daemon.client();
    const Region region = early.open("default");
    set_limit(server.pid(), RLIMIT_NOFILE, 64);
    const Setting patience("ZAP_HANDSHAKE_TIMEOUT", "1m");
    std::list<Peer> crowd;
    while (crowd.size() < 200) {
      must(crowd.emplace_back(GetParam()).connect(daemon.address()));
    }
    daemon.process().await("Too many open files");
    // A process that spins is never found at rest.
    const auto is_at_rest = [&] {
      const auto before = server.cpu_time();
      std::this_thread::sleep_for(1s);
      return server.cpu_time() - before < 100ms;
    };
    wait_for(is_at_rest, "the daemon to rest");
    write_text(region, 0, "still served");
    EXPECT_EQ(read_text(region, 0, 12), "still served");
    EXPECT_GT(std::ranges::count_if(crowd, [](Peer& peer) { return !zap_ep_connected(peer.ep()); }),
              100);
    log.expect_few_lines(server);
  }
  {
    // Most of the crowd may still be in the listener's backlog, and will use up the descriptors
    // again. A peer that queues behind it shows, by any answer, that the backlog is empty.
    Peer last(GetParam());
    must(last.connect(daemon.address()));
    wait_for([&] { return zap_ep_state(last.ep()) != ZAP_EP_CONNECTING; }, "an empty backlog");
  }
  level.expect_return();
  Regular(daemon).expect_served();
  daemon.stop();
}

TEST_P(Survival, AClientWithSixtyFourDescriptorsIsToldWhatToRaise) {
  if (checks_types_through_a_pipe()) {
    GTEST_SKIP() << kNeedsDescriptors;
  }
  const Daemon daemon({any_place()});
  Process client(in_shell("ulimit -n 64 && exec \"$@\"",
                          {"many-producers", daemon.address(), "200", "1", "idle"}));
  EXPECT_EQ(client.wait(), 1);
  EXPECT_THAT(client.err(), HasSubstr("ulimit -n"));
}

TEST_P(Survival, TheRegionClientSurvivesFailedAllocations) {
  Daemon daemon({any_place()});
  EXPECT_THAT(
      expect_success({"starved-client", daemon.address(), "1", GetParam() == "rdma" ? "10" : "60"}),
      HasSubstr("verified"));
  daemon.stop();
}

TEST(Shortages, RegionsLeaveDescriptorsForAClientToRemoveThemAndForCheckpoints) {
  Daemon daemon(kOnShm, "state_dir: state\nregions: {name: kept, size: 65K, persist: true}");
  set_limit(daemon.process().pid(), RLIMIT_NOFILE, 64);
  const RegionClient client = daemon.client();
  const auto fill = [&] {
    for (int count = 0; count < 64; ++count) {
      client.create(std::to_string(count), kNotSmall);
    }
  };
  expect_error(fill, ZAP_ERR_RESOURCE, "their 32 of the daemon's 64 descriptors; raise the hard");
  expect_success(daemon.ctl({"write", "kept", "--sync", daemon.put("value", "safe")}));
  expect_success(daemon.ctl({"rm", "0"}));
  client.create("0", kNotSmall);
  daemon.stop();
}

TEST(Shortages, OfManyDescriptorsRegionsLeave2048) {
  if (!allow_descriptors(4200)) {
    GTEST_SKIP() << "it needs 4200 descriptors; raise ulimit -Hn";
  }
  Daemon daemon(kOnShm);
  set_limit(daemon.process().pid(), RLIMIT_NOFILE, 4200);
  const RegionClient client = daemon.client();
  const auto fill = [&] {
    for (int count = 0; count < 4200; ++count) {
      client.create(std::to_string(count), kNotSmall);
    }
  };
  expect_error(fill, ZAP_ERR_RESOURCE, "their 2152 of the daemon's 4200 descriptors");
  EXPECT_EQ(client.list().size(), 2152U);
  daemon.stop();
}

TEST(Shortages, ADaemonThatIsOutOfMemoryTurnsNewClientsAwayAndLosesNothing) {
  if (is_sanitized()) {
    GTEST_SKIP() << kAborts;
  }
  ASSERT_TRUE(allow_descriptors(4096));
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: kept, size: 1M, persist: true}");
  const pid_t server = daemon.process().pid();
  const RegionClient client = daemon.client();
  const Region kept = client.open("kept");
  kept.sync();
  client.create("first", 1);
  std::list<RegionClient> crowd;
  const auto exhaust = [&] {
    const rlim_t before = set_limit(server, RLIMIT_DATA, status_bytes(server, "VmData"));
    const auto pour_in = [&] {
      while (crowd.size() < 3000) {
        crowd.push_back(daemon.client());
      }
    };
    expect_error(pour_in, ZAP_ERR_CONNECT, "the daemon is out of memory");
    expect_error([&] { client.create("more", 1); }, ZAP_ERR_RESOURCE, "out of memory");
    return before;
  };
  const rlim_t usual = exhaust();
  write_text(kept, 0, noise(kMiB, 1));
  kept.sync();
  set_limit(server, RLIMIT_DATA, usual);
  Regular(daemon).expect_served();

  exhaust();
  write_text(kept, 0, noise(kMiB, 2));
  daemon.stop();
  daemon.start();
  EXPECT_TRUE(read_text(kept, 0, kMiB) == noise(kMiB, 2));
}

TEST(Shortages, TheMainLoopDrawsOnTheReserveToo) {
  if (is_sanitized()) {
    GTEST_SKIP() << kAborts;
  }
  EXPECT_EQ(expect_success({"starved-loop"}),
            "20000 timers fired; tries left to another thread: 1\nthe daemon is out of memory\n");
}

TEST(Shortages, TheFirstCheckpointIsWrittenThoughMemoryRanOutBeforeIt) {
  if (is_sanitized()) {
    GTEST_SKIP() << kAborts;
  }
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: kept, size: 1M, persist: true}");
  const pid_t server = daemon.process().pid();
  const RegionClient client = daemon.client();
  const Region kept = client.open("kept");
  write_text(kept, 0, "before");
  // The heap may still grow, but a thread's stack does not fit.
  set_limit(server, RLIMIT_DATA, status_bytes(server, "VmData") + kMiB);
  kept.sync();
  daemon.stop();
  daemon.start();
  EXPECT_EQ(read_text(kept, 0, 6), "before");
}

}  // namespace
}  // namespace libzap::test
