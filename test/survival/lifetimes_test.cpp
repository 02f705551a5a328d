// What comes and goes. The random walk of walk/ prints nothing on stderr unless an invariant is
// broken; ZAP_TEST_WALKS sets the number of seeds for each of its tests.
#include <fstream>

#include "test/harness/folder.hpp"
#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

void walk(const std::string& address, unsigned seeds, const std::string& steps, Words options) {
  constexpr std::array kModes{"sleep", "adaptive", "busy"};
  const Setting patience("ZAP_PEER_TIMEOUT", "3s");  // a callback may close its own thread's peer
  if (is_sanitized()) {                              // whose allocator may be locked in the child
    std::erase(options, "fork");
  }
  if (is_sanitized() && address.starts_with("rdma:")) {  // where a walk takes most of a minute
    seeds = 1;
  }
  seeds = variable("ZAP_TEST_WALKS").empty() ? seeds : std::stoul(variable("ZAP_TEST_WALKS"));
  for (unsigned seed = 1; seed <= seeds; ++seed) {
    const Setting poll("ZAP_POLL", kModes[(seed - 1) % kModes.size()]);
    Process walker(Words{"api-walk", address, std::to_string(seed), steps} + options);
    EXPECT_EQ(walker.wait(), 0) << "seed " << seed;
    EXPECT_EQ(walker.err(), "") << "seed " << seed;
    EXPECT_THAT(walker.out(), HasSubstr("connections"));
  }
}

// The lab is emulated.
std::string steps() { return host_for("rdma").empty() ? "3000" : "1000"; }

TEST_P(Survival, ARandomWalkKeepsTheInvariants) { walk(any_port(), 3, steps(), {"fork"}); }

TEST_P(Survival, ARandomWalkKeepsTheInvariantsWhileAllocationsFail) {
  walk(any_port(), 2, steps(), {"starve"});
}

TEST_P(Survival, ARandomWalkMayExitWithItsConnectionsOpenAndBusy) {
  // Until a peer's request arrives, libfabric keeps its one pointer to that peer in an epoll set,
  // where the leak checker cannot see it. The walks that close everything have no such exemption.
  const Folder folder;
  const std::string exempt = folder.path() + "/exempt";
  std::ofstream(exempt) << "leak:libfabric.so\n";
  const Setting leaks("LSAN_OPTIONS", "print_suppressions=0:suppressions=" + exempt);
  walk(any_port(), 3, "300", {"exit"});
}

void use_each_kind_of_handle(const RegionClient& client) {
  const std::array<std::byte, 8> value{};
  client.create("raw", 4 * kKiB);
  client.open("raw").write(0, value);
  client.remove("raw");
  const Region versioned = client.open("versioned");
  versioned.draft().commit(value.size());
  versioned.hold().first.release();
  const Publication publication = client.publish("published", value, {.every = std::nullopt});
  publication.commit(value.size());
  client.open("published").pull();
}

TEST(Lifetimes, HandlesThatComeAndGoLeaveNothingOnALongConnection) {
  const Daemon daemon(kOnSock, "regions: {name: versioned, size: 4K, versioned: true}");
  const RegionClient client = daemon.client();
  const auto repeat = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      use_each_kind_of_handle(client);
    }
  };
  repeat(200);
  const Level level(getpid());
  repeat(is_sanitized() ? 0 : 1500);
  level.expect_memory_within(128 * kKiB);
}

TEST(FabricWalkOnRdma, ARandomWalkKeepsTheInvariants) {
  if (!kHaveFabric || host_for("rdma").empty()) {
    GTEST_SKIP() << kNoRdma;
  }
  const Setting provider("ZAP_FABRIC_PROVIDER", "verbs");
  walk("fabric:" + host_for("rdma") + ":0", 1, "1000", {});
}

}  // namespace
}  // namespace libzap::test
