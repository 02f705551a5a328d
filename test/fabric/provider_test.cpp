#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

TEST(Fabric, AProviderThatIsNotThereIsNamedBesideThoseThatAre) {
  Process server({"zapd", "-x", "fabric:127.0.0.1:0,provider=pigeon"});
  expect_failure(server, 1, "no provider 'pigeon'");
  EXPECT_THAT(server.err(), HasSubstr("tcp"));
  EXPECT_THAT(expect_success({"zapctl", "info"}), testing::ContainsRegex("providers:.*\n  tcp "));
}

TEST(Fabric, ItTakesNoSignalAndLeavesNoVariable) {
  std::vector<std::jthread> loaders;
  for (const int delay : {0, 20, 50, 100}) {  // so that some start while the first is under way
    loaders.emplace_back([delay] {
      std::this_thread::sleep_for(std::chrono::milliseconds(delay));
      zap_get("fabric", nullptr);
    });
  }
  loaders.clear();
  const Listener listener("fabric:127.0.0.1:0");
  struct sigaction action{};
  sigaction(SIGTERM, nullptr, &action);
  EXPECT_EQ(action.sa_handler, SIG_DFL);
  EXPECT_EQ(variable("FI_MR_CACHE_MAX_COUNT"), "");
}

TEST(Fabric, AnIdlePeerIsKeptAndASilentOneIsNot) {
  const Setting timeout("ZAP_PEER_TIMEOUT", "1s");
  Process server({"zapd", "-x", "fabric:127.0.0.1:0"});
  Peer client("fabric");
  must(client.connect(server.await("listening on ")));
  client.skip_to(ZAP_EVENT_RENDEZVOUS);
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  EXPECT_EQ(client.waiting(), 0U);
  server.pause();
  EXPECT_THAT(client.next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("went silent"));
}

TEST(Fabric, BesideAnAdapterThatItCannotDriveItTakesTcpOnlyWhenAskedTo) {
  const Setting any("ZAP_FABRIC_PROVIDER", "");
  const auto with_adapter = [](const std::string& address) {
    return std::vector<std::string>{
        "/usr/bin/unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        "mount -t tmpfs none /sys/class && mkdir -p /sys/class/cxi/cxi0 && exec \"$@\"",
        "sh",
        program_path("zapd"),
        "-x",
        address};
  };
  if (Process({"/usr/bin/unshare", "--map-root-user", "--mount", "true"}).wait() != 0) {
    GTEST_SKIP() << "it needs user namespaces";
  }
  expect_failure(with_adapter("fabric:*:0"), 1, "this host has cxi0, but no provider");
  for (const char* address : {"fabric:*:0,provider=tcp", "fabric:127.0.0.1:0"}) {
    EXPECT_NE(Process(with_adapter(address)).await("listening on "), "");
  }
}

TEST(Fabric, AWildcardListenerHasThePortThatItAskedFor) {
  const std::uint16_t port = Listener("sock:*:0").port();
  Listener listener(fmt::format("fabric:*:{}", port));
  EXPECT_EQ(listener.port(), port);
  EXPECT_EQ(zap_ep_connected(Pair(listener, fmt::format("fabric:127.0.0.1:{}", port)).active->ep()),
            1);
}

TEST(FabricOnIwarp, AWildcardListenerServesIpv4) {
  if (!on_iwarp()) {
    GTEST_SKIP() << kNoIwarp;
  }
  const Setting provider("ZAP_FABRIC_PROVIDER", "verbs");
  Listener listener("fabric:*:0");
  const Pair pair(listener, fmt::format("fabric:{}:{}", host_for("rdma"), listener.port()));
  EXPECT_EQ(zap_ep_connected(pair.active->ep()), 1);
}

TEST(FabricOnIwarp, ItPrefersTcpToSoftIwarpWhoseWritesOutliveTheirSender) {
  if (!on_iwarp()) {
    GTEST_SKIP() << kNoIwarp;
  }
  const Setting any("ZAP_FABRIC_PROVIDER", "");
  const Setting log("ZAP_LOG", "info");
  for (const std::string& host : {std::string("*"), host_for("rdma")}) {
    Process server({"zapd", "-x", "fabric:" + host + ":0"});
    EXPECT_THAT(server.await("uses libfabric's provider "),
                testing::AnyOf(testing::StartsWith("tcp"), testing::StartsWith("net")));
    EXPECT_NE(server.await("listening on "), "");
  }
}

class FabricOnRdma : public testing::Test {
 protected:
  void SetUp() override {
    if (host_for("rdma").empty()) {
      GTEST_SKIP() << kNoRdma;
    }
  }

  Setting provider_{"ZAP_FABRIC_PROVIDER", "verbs"};
  std::string any_port_ = "fabric:" + host_for("rdma") + ":0";
};

TEST_F(FabricOnRdma, TheAdapterServesAndAnswersForAStoppedOwner) {
  const Memory ours(noise(100'000));
  const Memory back(ours.size());
  Process server({"zapd", "-x", any_port_});
  const Setting timeout("ZAP_PEER_TIMEOUT", "2s");
  Peer client("fabric");
  must(client.connect(server.await("listening on ")));
  const Remote region{client.ep(), client.skip_to(ZAP_EVENT_RENDEZVOUS).map};
  server.pause();
  std::this_thread::sleep_for(std::chrono::seconds(3));
  must(region.write(ours));
  must(region.read(back));
  EXPECT_EQ(client.skip_to(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_TRUE(back.view() == ours.view());
}

TEST_F(FabricOnRdma, TheLoopbackGetsAProviderThatCanReachIt) {
  const Setting any("ZAP_FABRIC_PROVIDER", "");
  Listener listener("fabric:127.0.0.1:0");
  EXPECT_EQ(zap_ep_connected(Pair(listener).active->ep()), 1);
}

TEST_F(FabricOnRdma, WithTheRegistrationCacheOnItSaysSoAndServesInSoftware) {
  std::optional<Setting> cache(std::in_place, "FI_MR_CACHE_MAX_COUNT", "100");
  Process server({"zapd", "-x", any_port_});
  cache.reset();
  const std::string address = server.await("listening on ");
  expect_success({"zapd", "-m", "writer", "-x", address});
  expect_success({"zapd", "-m", "reader", "-x", address});
  EXPECT_THAT(server.err(), HasSubstr("registration cache is on"));
}

}  // namespace
}  // namespace libzap::test
