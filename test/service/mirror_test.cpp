// What mirrors and publications move, and when a mirror goes.
#include <thread>

#include "test/service/daemon.hpp"
#include "test/service/relay.hpp"

namespace libzap::test {
namespace {

using region::kBlockSize;

const std::string kMetrics = "metrics: 127.0.0.1:0\n";

std::string collecting(const std::string& from, const std::string& terms) {
  return fmt::format("collect: {{from: '{}', {}}}\n", from, terms);
}

Region make_value(const RegionClient& client, const std::string& name, const std::string& text) {
  client.create(name, text.size(), {.versioned = true});
  Region region = client.open(name);
  store_text(region, text);
  return region;
}

bool has_region(const RegionClient& client, const std::string& name) {
  return std::ranges::count(client.list(), name, &RegionInfo::name) > 0;
}

TEST_P(Regions, APublicationAndItsMirrorMoveOnlyTheBlocksThatHaveChanged) {
  const Daemon lower({any_port()}, kMetrics);
  const Daemon upper(kOnSock, kMetrics + collecting(lower.address(), "region: p, every: 1h"));
  std::string buffer = noise(3 * kMiB);
  const RegionClient below = lower.client();
  const RegionClient above = upper.client();
  const Publication publication =
      below.publish("p", std::as_bytes(std::span(buffer)), {std::nullopt});
  std::size_t moved = 0;
  const auto expect_to_move = [&](std::size_t more, std::size_t length) {
    publication.commit(length);
    below.open("p").pull();
    above.open("p").pull();
    EXPECT_TRUE(load_text(above.open("p")) == buffer.substr(0, length));
    moved += more;
    EXPECT_EQ(lower.metric("pull_bytes_total"), moved);
    EXPECT_EQ(upper.metric("pull_bytes_total"), moved);
    publication.begin();
  };
  expect_to_move(2 * kMiB, 2 * kMiB);
  buffer[100] = 'x';
  expect_to_move(kBlockSize, 2 * kMiB);
  buffer[kMiB] = 'x';
  expect_to_move(kBlockSize + 10, 2 * kMiB + 10);
  expect_to_move(0, kMiB);
}

TEST(Mirrors, APersistentOneFetchesOnlyWhatHasChangedSinceItsCheckpoint) {
  const Daemon lower(kOnShm);
  const RegionClient below = lower.client();
  std::string value = noise(kMiB);
  Region region = make_value(below, "v", value);
  Daemon upper(kOnSock,
               kMetrics + collecting(lower.address(), "region: v, every: 20ms") +
                   "state_dir: s\nregions: {name: v, size: 1M, versioned: on, persist: on}");
  await_state(upper.client(), "v", value);
  upper.stop();
  store_text(region, value.replace(0, 3, "new"));
  upper.start();
  await_state(upper.client(), "v", value);
  EXPECT_EQ(upper.metric("pull_bytes_total"), kBlockSize);
}

TEST(Mirrors, AValueThatDoesNotFitIsNotFetchedUntilThereIsRoom) {
  const Daemon lower(kOnSock);
  const RegionClient below = lower.client();
  make_value(below, "v", noise(4 * kMiB));
  const Relay link(lower.address());
  const std::string entry = kMetrics + collecting(link.address(), "region: v, every: 20ms");
  Daemon upper;
  upper.configure(entry + "listen: sock:127.0.0.1:0\nlimits: {memory: 8M}");
  const auto fail_often = [&] {
    upper.start();
    await_state(upper.client(), "v", "", "memory limit");
    wait_for([&] { return upper.metric("pull_failures_total") >= 5; }, "more pulls");
  };
  EXPECT_LT(link.bytes_during(fail_often), kMiB);
  upper.reload(entry + "listen: sock:127.0.0.1:0\nlimits: {memory: 10M}");
  await_state(upper.client(), "v", noise(4 * kMiB));
}

TEST(Mirrors, ALongPullIsNotStaleAndHoldsUpNoOtherRegion) {
  const Daemon lower(kOnSock);
  const RegionClient below = lower.client();
  below.create("large", 64 * kMiB, {.versioned = true});
  Region large = below.open("large");
  store_text(large, "first");
  Region small = make_value(below, "small", "0");
  Relay link(lower.address());
  const Daemon upper(kOnSock, collecting(link.address(), "region: '*', every: 2s"));
  const RegionClient above = upper.client();
  await_state(above, "large", "first");
  await_state(above, "small", "0");

  link.set_slow(true);  // so that the large value needs over 10 s
  store_text(large, std::string(64 * kMiB, 'x'));
  const auto end = std::chrono::steady_clock::now() + 4500ms;
  for (int round = 1; std::chrono::steady_clock::now() < end; ++round) {
    const std::uint64_t generation = store_text(small, std::to_string(round % 10));
    EXPECT_EQ(above.open("small").pull().generation, generation);
  }
  EXPECT_EQ(above.stat("large").version.generation, 1U);
  link.set_slow(false);
  wait_for([&] { return above.stat("large").version.generation == 2; }, "the large value");
  EXPECT_THAT(upper.process().err(), Not(HasSubstr("is stale")));
}

// On a slow link the scheduled pulls follow one another, so a request comes while one is under way.
TEST(Mirrors, ARequestedPullBringsWhatWasCommittedBeforeIt) {
  const Daemon lower(kOnSock);
  const RegionClient below = lower.client();
  Region source = make_value(below, "r", "0");
  Relay link(lower.address());
  const Daemon upper(kOnSock, collecting(link.address(), "region: r, every: 10ms"));
  const RegionClient above = upper.client();
  await_state(above, "r", "0");
  Region mirror = above.open("r");
  link.set_slow(true);
  for (int round = 0; round < 60; ++round) {
    std::this_thread::sleep_for(round % 7 * 1ms);
    const std::uint64_t generation = store_text(source, std::to_string(round % 10));
    ASSERT_EQ(mirror.pull().generation, generation);
  }
}

TEST(Mirrors, ARemovalReachesEveryMirrorThatIsNotDeclared) {
  const Daemon lower(kOnShm);
  const RegionClient below = lower.client();
  for (const char* name : {"named", "pattern", "plain declared"}) {
    make_value(below, name, name);
  }
  const Daemon middle(kOnShm,
                      fmt::format("regions: {{name: plain declared, size: 99, versioned: on}}\n"
                                  "collect:\n- {{from: '{0}', every: 20ms, region: named}}\n"
                                  "- {{from: '{0}', every: 20ms, region: 'p*'}}",
                                  lower.address()));
  const Daemon top(kOnShm, collecting(middle.address(), "region: '*', every: 20ms"));
  const RegionClient above = top.client();
  for (const char* name : {"named", "pattern", "plain declared"}) {
    await_state(above, name, name);
    below.remove(name);
  }
  wait_for([&] { return above.list().size() == 2; }, "two mirrors to go");
  await_state(middle.client(), "plain declared", "plain declared", "no longer has it");
  EXPECT_THAT(middle.ask({"status"})["faults"].dump(), HasSubstr("there is no region 'named'"));
  EXPECT_THAT(top.ask({"status"})["faults"], testing::IsEmpty());

  make_value(below, "named", "again");
  await_state(above, "named", "again");
}

TEST(Mirrors, ARemovalIsNoticedThoughTheEntryHasChangedOrTheNameIsTakenAgain) {
  const Daemon lower(kOnShm);
  const RegionClient below = lower.client();
  for (const char* name : {"kept", "raw", "removed", "renewed"}) {
    make_value(below, name, name);
  }
  Daemon upper(kOnShm, collecting(lower.address(), "region: '*', every: 24h"));
  const RegionClient above = upper.client();
  for (const char* name : {"kept", "raw", "removed", "renewed"}) {
    await_state(above, name, name);
  }
  below.remove("renewed");
  below.create("renewed", 10, {.versioned = true});
  below.remove("raw");
  below.create("raw", 10);
  expect_error([&] { above.open("raw").pull(); }, ZAP_ERR_REMOTE_OPERATION, "has removed it");
  const auto is_renewed = [](const RegionInfo& info) { return info.size == 10; };
  wait_for(
      [&] { return !has_region(above, "raw") && std::ranges::any_of(above.list(), is_renewed); },
      "the mirrors to follow");
  EXPECT_EQ(load_text(above.open("renewed")), "");

  below.remove("removed");
  upper.reload(collecting(lower.address(), "region: '*', every: 23h"));
  wait_for([&] { return !has_region(above, "removed"); }, "the mirror to go");
  await_state(above, "kept", "kept");
}

TEST(Mirrors, ARemovalIsNoticedAfterAPartitionButALossAtARestartIsNone) {
  Daemon lower(kOnSock);
  const RegionClient below = lower.client();
  make_value(below, "removed", "one");
  make_value(below, "lost", "two");
  Relay link(lower.address());
  const Daemon upper(kOnSock, collecting(link.address(), "region: '*', every: 20ms"));
  const RegionClient above = upper.client();
  await_state(above, "removed", "one");
  await_state(above, "lost", "two");

  link.set_down(true);
  link.cut();
  below.remove("removed");
  link.set_down(false);
  wait_for([&] { return !has_region(above, "removed"); }, "the mirror to go");
  lower.restart(SIGKILL);
  await_state(above, "lost", "two", "no longer has it");
}

}  // namespace
}  // namespace libzap::test
