// zapctl bench --region
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

TEST_P(Regions, TheBenchmarkMeasuresARegionOfItsOwnAndRemovesIt) {
  const Daemon daemon({any_port()});
  for (const std::string op : {"read", "write"}) {
    const json result = daemon.ask(
        {"bench", "--region", "b", "--op", op, "--size", "20K", "--window", "3", "--count", "100"});
    EXPECT_EQ(result["ops"], 100);
    EXPECT_EQ(expect_success(daemon.ctl({"ls", "--names"})), "default\n");
  }
}

TEST(RegionBench, TheBenchmarkOfVersionsDoesItsWork) {
  for (const std::string work : {"whole", "update"}) {
    const Daemon daemon(kOnShm);
    const json result =
        json::parse(expect_success({"plain-versions", work, "2M", daemon.address()}));
    EXPECT_GT(result[work == "whole" ? "store" : "update"], 0);
  }
}

TEST(RegionBench, WithoutARegionItIsToldToGiveOne) {
  const Daemon daemon(kOnSock);
  expect_failure(daemon.ctl({"bench"}), 4, "zapctl bench needs --region");
}

TEST(RegionBench, ItLeavesAnExistingRegionAlone) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  write_text(client.open("default"), 0, "mine");
  expect_failure(daemon.ctl({"bench", "--region", "default", "--op", "write"}), 1, "exists");
  EXPECT_EQ(read_text(client.open("default"), 0, 4), "mine");
  expect_failure(daemon.ctl({"bench", "--region", "b", "--op", "rpc"}), 2, "read or write");
  expect_failure(daemon.ctl({"bench", "--region", "b", "--connections", "2"}), 2, "--connections");
}

TEST(RegionBench, AnInterruptedRunStillReportsAndRemovesItsRegion) {
  const Daemon daemon(kOnSock);
  Process bench(daemon.ctl({"bench", "--region", "b", "--seconds", "600"}));
  wait_for([&] { return daemon.client().list().size() == 2; }, "the region");
  bench.signal(SIGINT);
  EXPECT_EQ(bench.wait(), 0) << bench.err();
  EXPECT_THAT(bench.out(), HasSubstr("ops/s"));
  EXPECT_EQ(daemon.client().list().size(), 1);
}

TEST(RegionBench, ItFailsIfTheDaemonGoesAndNamesWhatItMayHaveLeft) {
  Daemon daemon(kOnSock);
  Process bench(daemon.ctl(
      {"bench", "--region", "b", "--window", "8", "--seconds", "600", "--timeout", "1s"}));
  wait_for([&] { return daemon.client().list().size() == 2; }, "the region");
  daemon.stop(SIGKILL);
  EXPECT_EQ(bench.wait(), 3) << bench.err();
  EXPECT_THAT(bench.err(), HasSubstr(daemon.address()));
  EXPECT_THAT(bench.err(), HasSubstr("'b' may be left behind"));
}

}  // namespace
}  // namespace libzap::test
