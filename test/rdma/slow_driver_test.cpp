// A driver that takes its time over one connection holds up no other.
#include "test/harness/device_mask.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

constexpr std::size_t kLarge = DeviceMask::kLarge + 1;

// The daemon has one I/O thread, and its driver waits at a gate once that is shut.
class SlowRdmaDriver : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (host_for("rdma").empty()) {
      GTEST_SKIP() << kNoRdma;
    }
  }

  void start(const char* gate) {
    const Setting mask("LD_PRELOAD", build_folder() + "/test/plugins/.libs/adapter_mask.so");
    const Setting variable(gate, gate_);
    daemon_ = std::make_unique<Daemon>(
        Words{GetParam() + ":" + host_for("rdma") + ":0"},
        fmt::format("io: {{threads: 1}}\nregions: [{{name: default, size: {0}}}, "
                    "{{name: large, size: {0}}}, {{name: small, size: 100}}]",
                    kLarge));
    std::ofstream(gate_).flush();
  }

  void await_at_gate(std::ptrdiff_t threads) const {
    wait_for([&] { return std::ranges::count(slurp(gate_), '\n') >= threads; }, "the driver");
  }

  void expect_service() const {
    const RegionClient client = daemon_->client();
    write_text(client.open("small"), 0, "served");
    EXPECT_EQ(read_text(client.open("small"), 0, 6), "served");
  }

  Folder folder_;
  const std::string gate_ = folder_.path() + "/gate";
  Setting provider_{"ZAP_FABRIC_PROVIDER", "verbs"};
  std::unique_ptr<Daemon> daemon_;
};

TEST_P(SlowRdmaDriver, OthersAreServedWhileLargeRegionsAreRegistered) {
  start(DeviceMask::kRegistrationGate);
  const std::string data = noise(kLarge);
  Process writer(daemon_->ctl({"write", "large", daemon_->put("data", "some"), "--timeout", "1m"}));
  Peer plain(GetParam());
  must(plain.connect(daemon_->address()));
  const RegionClient producer = daemon_->client();
  const Publication publication = producer.publish("p", std::as_bytes(std::span(data)));
  publication.begin();
  publication.commit(data.size());
  publication.notify();
  await_at_gate(3);

  expect_service();
  EXPECT_EQ(slurp(gate_), "zapd-worker\nzapd-worker\nzapd-worker\n");
  std::filesystem::remove(gate_);
  EXPECT_EQ(writer.wait(), 0) << writer.err();
  EXPECT_EQ(zap_map_len(plain.skip_to(ZAP_EVENT_RENDEZVOUS).map.get()), kLarge);
  await_state(producer, "p", data);
}

TEST_P(SlowRdmaDriver, OthersAreServedWhileAQueuePairIsDestroyed) {
  start(DeviceMask::kTeardownGate);
  for (int connections = 1; connections <= 3; ++connections) {
    expect_service();
    await_at_gate(connections);
  }
  std::filesystem::remove(gate_);
}

INSTANTIATE_TEST_SUITE_P(On, SlowRdmaDriver,
                         testing::ValuesIn(kHaveFabric ? Words{"rdma", "fabric"} : Words{"rdma"}),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace libzap::test
