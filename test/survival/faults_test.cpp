// Processes that die or stop, and networks that fail.
#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

constexpr const char* kLargeRegion = "regions: {name: default, size: 64M}";

// Each write has bytes and a place of its own, and is read back.
class Traffic {
 public:
  explicit Traffic(const Daemon& daemon) : client_(daemon.address()) {}

  Peer& peer() { return client_.peer; }

  // `fault` comes once some are done, and before the last is asked for.
  void transfer_through(const std::function<void()>& fault) {
    const Remote& region = client_.region;
    for (std::size_t round = 0; round < kRounds; ++round) {
      if (!accept(zap_write(region.ep, from_.map(), from_.data() + round, region.map.get(),
                            region.at(round * kSize), kSize, next())) ||
          !accept(zap_read(region.ep, region.map.get(), region.at(round * kSize), into_.map(),
                           into_.data() + round * kSize, kSize, next()))) {
        return;
      }
      if (round == kRounds / 2) {
        wait_for([&] { return peer().waiting() > 1; }, "the first transfers");
        fault();
      }
    }
  }

  // An adapter or a direct map needs nothing of the server's CPU, but these do.
  void send_more_than_buffers_hold() {
    while (accepted_ < 10'000 && accept(peer().send(noise(2000), next()))) {
    }
  }

  // Gives the last one's status.
  zap_err_t expect_each_completes_once() {
    zap_err_t status = ZAP_ERR_OK;
    for (std::size_t index = 0; index < accepted_; ++index) {
      const Event event = peer().next();
      EXPECT_EQ(address_of(event.context), index + 1);
      status = event.status;
      if (event.type == ZAP_EVENT_READ_COMPLETE && status == ZAP_ERR_OK) {
        EXPECT_TRUE(into_.view().substr(index / 2 * kSize, kSize) ==
                    from_.view().substr(index / 2, kSize))
            << index;
      }
    }
    return status;
  }

 private:
  static constexpr std::size_t kRounds = 250;
  static constexpr std::size_t kSize = 256 * kKiB;

  [[nodiscard]] void* next() const { return pointer_to(accepted_ + 1); }

  bool accept(zap_err_t status) {
    accepted_ += status == ZAP_ERR_OK ? 1 : 0;
    return status == ZAP_ERR_OK;
  }

  Memory from_{noise(kSize + kRounds)};
  Memory into_{kSize * kRounds};
  PlainClient client_;
  std::size_t accepted_ = 0;
};

TEST_P(Survival, AServerThatIsKilledInMidTransferEndsEachOperationAndThenTheConnection) {
  const Setting patience("ZAP_PEER_TIMEOUT", "4s");
  Daemon daemon({any_place()}, kLargeRegion);
  Traffic traffic(daemon);
  traffic.transfer_through([&] { daemon.process().pause(); });
  traffic.send_more_than_buffers_hold();
  daemon.stop(SIGKILL);
  EXPECT_EQ(traffic.expect_each_completes_once(), ZAP_ERR_FLUSH);
  EXPECT_THAT(traffic.peer().next(ZAP_EVENT_DISCONNECTED).error,
              HasSubstr("the connection with " + daemon.address() + " ended: "));
}

TEST_P(Survival, AServerThatIsStoppedForAWhileInMidTransferLosesNoByte) {
  const Daemon daemon({any_place()}, kLargeRegion);
  Traffic traffic(daemon);
  traffic.transfer_through([&] { daemon.process().pause(); });
  std::this_thread::sleep_for(300ms);
  daemon.process().signal(SIGCONT);
  EXPECT_EQ(traffic.expect_each_completes_once(), ZAP_ERR_OK);
  EXPECT_TRUE(zap_ep_connected(traffic.peer().ep()));
}

TEST_P(Survival, AServerThatStaysStoppedIsGivenUpOn) {
  const Daemon daemon({any_place()}, kLargeRegion);
  const Setting patience("ZAP_PEER_TIMEOUT", "2s");
  Traffic traffic(daemon);
  traffic.transfer_through([&] { daemon.process().pause(); });
  traffic.send_more_than_buffers_hold();
  EXPECT_EQ(traffic.expect_each_completes_once(), ZAP_ERR_FLUSH);
  const Event end = traffic.peer().next(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(end.status, ZAP_ERR_TIMEOUT);
  EXPECT_THAT(end.error, HasSubstr("ZAP_PEER_TIMEOUT"));
}

// Until it is killed, the benchmark always has transfers under way.
TEST_P(Survival, ClientsThatAreStoppedAndKilledInMidTransferHoldNobodyUpAndLeaveNothing) {
  Daemon daemon({any_place()}, "io: {threads: 1}");
  const Level level = level_in_use(daemon);
  {
    Regular regular(daemon);
    const RegionClient admin = daemon.client();
    for (int round = 0; round < 4; ++round) {
      const std::string op = round % 2 == 0 ? "read" : "write";
      std::optional<Process> client(daemon.ctl({"bench", "--region", "big", "--op", op, "--size",
                                                "256K", "--window", "8", "--seconds", "100"}));
      wait_for([&] { return admin.list().size() == 2; }, "the benchmark's region");
      regular.expect_served();
      ASSERT_FALSE(client->exited()) << client->err();
      if (round >= 2) {
        client->pause();
        regular.expect_served();
      }
      client.reset();
      admin.remove("big");
      regular.expect_served();
    }
  }
  level.expect_return();
  daemon.stop();
}

const Words kOnTcp = kHaveFabric ? Words{"sock", "tls", "fabric"} : Words{"sock", "tls"};

// Each runs a script of this folder.
class Networks : public testing::Test {
 protected:
  void SetUp() override {
    if (!can_make_hosts()) {
      GTEST_SKIP() << "it needs network namespaces";
    }
  }

  void expect_of_each(const std::string& script, const Words& transports,
                      const std::string& outcome) {
    const std::string report =
        expect_success(on_two_hosts("survival/" + script) + Words{folder_.path()} + transports);
    for (const std::string& transport : transports) {
      EXPECT_THAT(report, HasSubstr(fmt::format("{}: {}\n", transport, outcome)));
    }
  }

 private:
  Folder folder_;
  Credentials credentials_;
};

class SmallBuffers : public Networks, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(Every, SmallBuffers, testing::ValuesIn(kOnTcp),
                         [](const auto& each) { return each.param; });

TEST_P(SmallBuffers, SixtyFourMiBAreExactThroughFourKiBAndAHaltingReader) {
  expect_of_each("small_buffers.sh", {GetParam()}, "exact");
}

TEST_F(Networks, AWriteThatWasKilledOrTimedOutDoesNotArriveWhenItsLinkReturns) {
  expect_of_each("late_write.sh", kOnTcp, "kept the newer write");
}

TEST_F(Networks, ABriefPartitionLosesNothingAndBothSidesNoticeALongOneWithinTwentySeconds) {
  const Setting cap("CAP_COMMAND",
                    is_sanitized() ? "" : fmt::format("prlimit --data={} --cpu=30", 256 * kMiB));
  expect_of_each("partition.sh", kOnTcp, "outlived, noticed, recovered");
}

}  // namespace
}  // namespace libzap::test
