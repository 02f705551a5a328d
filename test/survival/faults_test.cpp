// Processes that die or stop, and networks that fail.
#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

constexpr int kTransfers = 500;
constexpr std::size_t kTransferSize = 256 * kKiB;

// Writes and reads in turn. `fault` comes once some are done, and before the last is asked for.
int transfer_through(PlainClient& client, const Memory& from, const Memory& into,
                     const std::function<void()>& fault) {
  int accepted = 0;
  for (int index = 0; index < kTransfers; ++index) {
    void* number = pointer_to(accepted + 1);
    const zap_err_t status =
        index % 2 == 0 ? client.region.write(from, 0, number) : client.region.read(into, 0, number);
    accepted += status == ZAP_ERR_OK ? 1 : 0;
    if (index == kTransfers / 2) {
      wait_for([&] { return client.peer.waiting() > 1; }, "the first transfers");
      fault();
    }
  }
  return accepted;
}

// Gives the last one's status.
zap_err_t expect_each_completes_once(Peer& peer, int accepted) {
  zap_err_t status = ZAP_ERR_OK;
  for (int number = 1; number <= accepted; ++number) {
    const Event event = peer.next();
    EXPECT_EQ(address_of(event.context), number);
    status = event.status;
  }
  return status;
}

TEST_P(Survival, AServerThatIsKilledInMidTransferEndsEachOperationAndThenTheConnection) {
  const Setting patience("ZAP_PEER_TIMEOUT", "4s");
  Daemon daemon({any_place()});
  const Memory from(noise(kTransferSize));
  const Memory into(kTransferSize);
  PlainClient client(daemon.address());
  expect_each_completes_once(client.peer,
                             transfer_through(client, from, into, [&] { daemon.stop(SIGKILL); }));
  EXPECT_THAT(client.peer.next(ZAP_EVENT_DISCONNECTED).error,
              HasSubstr("the connection with " + daemon.address() + " ended: "));
  EXPECT_TRUE(into.view() == from.view());
}

TEST_P(Survival, AServerThatIsStoppedForAWhileInMidTransferLosesNoByte) {
  const Daemon daemon({any_place()});
  const Memory from(noise(kTransferSize));
  const Memory into(kTransferSize);
  PlainClient client(daemon.address());
  ASSERT_EQ(transfer_through(client, from, into, [&] { daemon.process().pause(); }), kTransfers);
  std::this_thread::sleep_for(300ms);
  daemon.process().signal(SIGCONT);
  EXPECT_EQ(expect_each_completes_once(client.peer, kTransfers), ZAP_ERR_OK);
  EXPECT_TRUE(into.view() == from.view());
}

// An adapter or a direct map needs nothing of its CPU, until there are messages for it to take.
TEST_P(Survival, AServerThatStaysStoppedIsGivenUpOn) {
  const Daemon daemon({any_place()});
  const Setting patience("ZAP_PEER_TIMEOUT", "2s");
  const Memory from(noise(kTransferSize));
  const Memory into(kTransferSize);
  PlainClient client(daemon.address());
  int accepted = transfer_through(client, from, into, [&] { daemon.process().pause(); });
  while (accepted < 10'000 &&
         client.peer.send(noise(2000), pointer_to(accepted + 1)) == ZAP_ERR_OK) {
    ++accepted;
  }
  EXPECT_EQ(expect_each_completes_once(client.peer, accepted), ZAP_ERR_FLUSH);
  const Event end = client.peer.next(ZAP_EVENT_DISCONNECTED);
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

// Each runs a script of this folder for the transports on TCP at once.
class Networks : public testing::Test {
 protected:
  void SetUp() override {
    if (!can_make_hosts()) {
      GTEST_SKIP() << "it needs network namespaces";
    }
  }

  void expect_of_each(const std::string& script, const std::string& outcome) {
    const Words transports = kHaveFabric ? Words{"sock", "tls", "fabric"} : Words{"sock", "tls"};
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

TEST_F(Networks, SixtyFourMiBAreExactThroughFourKiBBuffersAndAHaltingReader) {
  expect_of_each("small_buffers.sh", "exact");
}

TEST_F(Networks, ABriefPartitionLosesNothingAndBothSidesNoticeALongOneWithinTwentySeconds) {
  expect_of_each("partition.sh", "outlived, noticed, recovered");
}

}  // namespace
}  // namespace libzap::test
