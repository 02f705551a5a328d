// The random walk of walk/, which prints nothing on stderr unless an invariant is broken.
// ZAP_TEST_WALKS sets the number of seeds for each test.
#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

void walk(const std::string& address, unsigned seeds, const std::string& steps, Words options) {
  constexpr std::array kModes{"sleep", "adaptive", "busy"};
  const Setting patience("ZAP_PEER_TIMEOUT", "3s");  // a callback may close its own thread's peer
  if (is_sanitized()) {                              // whose allocator may be locked in the child
    std::erase(options, "fork");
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
  walk(any_port(), 3, "300", {"exit"});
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
