// Sharing a daemon: spaces, quotas, expiry, and who uses what.
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

const std::string kShared = R"(
metrics: 127.0.0.1:0
auth: {keys: {boss: boss.key, ann: ann.key, bob: bob.key, viewer: viewer.key}, admins: boss}
spaces:
- {name: "ann/*", owners: ann, read: viewer, memory: 1MiB}
- {name: "bob/*", owners: bob, memory: 8KiB}
- {name: "scratch/*", owners: [ann, bob], expire: 1s}
)";

bool has(const RegionClient& client, const std::string& name) {
  return std::ranges::count(client.list(), name, &RegionInfo::name) == 1;
}

void await_expiry(const RegionClient& client, const std::string& name) {
  wait_for([&] { return !has(client, name); }, name + " to expire");
}

// Returns once a region that nobody uses has expired, as any would that was unused before.
void outlast_expiry(const RegionClient& client) {
  client.create("scratch/clock", 1, {.expire = 1s});
  await_expiry(client, "scratch/clock");
}

void expect_denied(const std::function<void()>& call) {
  expect_error(call, ZAP_ERR_REMOTE_PERMISSION, "access denied");
}

TEST(Spaces, AnOwnerManagesItsOwnSpaceAndNoOther) {
  const Daemon daemon(kOnSock, kShared);
  const RegionClient ann = daemon.client("ann");
  const RegionClient bob = daemon.client("bob");
  const RegionClient viewer = daemon.client("viewer");
  ann.create("ann/a", 8);
  write_text(ann.open("ann/a"), 0, "hers");
  EXPECT_EQ(read_text(viewer.open("ann/a", Access::kRead), 0, 4), "hers");
  const std::string buffer = "published";
  const Publication publication = ann.publish("ann/p", std::as_bytes(std::span(buffer)));
  EXPECT_EQ(viewer.stat("ann/p").owner, "ann");

  expect_error([&] { ann.create("other", 8); }, ZAP_ERR_REMOTE_PERMISSION,
               "only in its own spaces");
  expect_error([&] { bob.remove("ann/a"); }, ZAP_ERR_REMOTE_PERMISSION, "the owners of 'ann/*'");
  expect_denied([&] { std::ignore = viewer.open("ann/a"); });
  expect_denied([&] { std::ignore = bob.stat("ann/a"); });
  expect_denied([&] { std::ignore = bob.publish("ann/q", std::as_bytes(std::span(buffer))); });
  expect_denied([&] { bob.copy("ann/a", "bob/a"); });
  expect_denied([&] { ann.rename("ann/a", "bob/a"); });
  EXPECT_EQ(bob.remove_matching("*"), 0U);

  ann.grant("ann/a", {"bob"});
  bob.copy("ann/a", "bob/a");
  expect_denied([&] { bob.remove_matching("*"); });
  EXPECT_TRUE(has(bob, "bob/a"));
  ann.remove("ann/a");
}

TEST(Spaces, AQuotaBindsEveryWayOfTakingMemoryAndNamesWhoHasIt) {
  Daemon daemon(kOnSock, kShared);
  const RegionClient ann = daemon.client("ann");
  const auto expect_full = [](const std::function<void()>& call) {
    expect_error(call, ZAP_ERR_RESOURCE,
                 "the quota of 1 MiB for 'ann/*', of which 768 KiB is in use. It is held by ann "
                 "(768 KiB in 1 region)");
  };
  ann.create("ann/big", 768 * kKiB);
  ann.create("scratch/big", 512 * kKiB);
  const Region in_use = ann.open("scratch/big");
  ann.backup("scratch/big", daemon.path("backup"));
  const std::string buffer(512 * kKiB, 'x');
  expect_full([&] { ann.create("ann/more", 512 * kKiB); });
  expect_full([&] { ann.resize("ann/big", 2 * kMiB); });
  expect_full([&] { ann.copy("ann/big", "ann/more"); });
  expect_full([&] { ann.rename("scratch/big", "ann/more"); });
  expect_full([&] { ann.restore(daemon.path("backup"), "ann/more"); });
  expect_full([&] { std::ignore = ann.publish("ann/more", std::as_bytes(std::span(buffer))); });
  daemon.restart_in_place();
  expect_full([&] { ann.create("ann/more", 512 * kKiB); });
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr("zapd_space_memory_bytes{space=\"ann/*\"} 786432"));
  ann.rename("ann/big", "scratch/moved");
  ann.create("ann/more", kMiB);

  const RegionClient bob = daemon.client("bob");
  bob.create("bob/1", 1);
  bob.create("bob/2", 1);
  expect_error([&] { bob.create("bob/3", 1); }, ZAP_ERR_RESOURCE, "the quota of 2 regions");
}

TEST(Spaces, OneThatAnEarlierOneCoversIsRefused) {
  const Daemon daemon({}, "listen: " + kOnSock[0] + "\nspaces: [{name: 'a*'}, {name: 'ab*'}]");
  expect_failure(daemon.command() + Words{"--check"}, 2, "'a*' comes first and covers it");
}

TEST_P(Regions, ARegionExpiresOnceItIsUnusedAndNeverWhileAClientHasItOpen) {
  const Daemon daemon({any_port()});
  const RegionClient observer = daemon.client();
  const RegionClient idle = daemon.client();
  expect_success(daemon.ctl({"create", "forgotten", "--size", "8", "--expire", "1s"}));
  idle.create("open", 8, {.expire = 5s});
  std::optional region = idle.open("open");
  observer.create("scratch/clock", 1, {.expire = 5s});
  await_expiry(observer, "scratch/clock");
  EXPECT_FALSE(has(observer, "forgotten"));
  EXPECT_TRUE(has(observer, "open"));
  region.reset();
  await_expiry(observer, "open");
}

TEST(Expiry, APublishersMemoryIsFreedAfterItHasGoneAndAHoldCountsAsUse) {
  const Daemon daemon(kOnSock, kShared);
  const RegionClient ann = daemon.client("ann");
  Process publisher(daemon.ctl({"publish", "scratch/p", daemon.put("file", "text")}, "bob"));
  publisher.await("publishing");
  outlast_expiry(ann);
  std::optional held = ann.open("scratch/p").hold().first;
  publisher.signal(SIGKILL);
  outlast_expiry(ann);
  outlast_expiry(ann);
  EXPECT_TRUE(has(ann, "scratch/p"));
  held.reset();
  await_expiry(ann, "scratch/p");
  expect_error([&] { ann.create("ann/x", 1, {.expire = 1ms}); }, ZAP_ERR_PARAMETER, "1 second");
}

TEST(Expiry, AnIdleClientKeepsARegionThatGetsAnExpiryAfterItWasOpened) {
  const std::string expiring = "state_dir: state\nspaces: [{name: 'scratch/*', expire: 3s}]";
  for (const bool in_place : {true, false}) {
    Daemon daemon(kOnSock, "state_dir: state");
    const RegionClient idle = daemon.client();
    idle.create("scratch/open", 8, {.persist = true});
    const Region region = idle.open("scratch/open");
    if (in_place) {
      daemon.configure(expiring);
      daemon.restart_in_place();
    } else {
      daemon.reload(expiring);
      daemon.restart();
    }
    const RegionClient observer = daemon.client();
    wait_for([&] { return observer.stat("scratch/open").clients.size() == 1; }, "it to return");
    observer.create("scratch/clock", 1);
    await_expiry(observer, "scratch/clock");
    EXPECT_TRUE(has(observer, "scratch/open"));
  }
}

TEST(Expiry, AClientThatIsSuspendedAcrossARestartInPlaceHasTimeToReturn) {
  const Daemon daemon(kOnSock);
  const RegionClient observer = daemon.client();
  observer.create("watched", 8, {.versioned = true, .expire = 3s});
  std::optional region = observer.open("watched");
  store_text(*region, "one");
  Process watcher(daemon.ctl({"watch", "watched"}));
  wait_for([&] { return !watcher.out().empty(); }, "it to watch");
  region.reset();
  watcher.signal(SIGSTOP);
  daemon.restart_in_place();
  observer.create("clock", 1, {.expire = 4s});
  await_expiry(observer, "clock");
  EXPECT_TRUE(has(observer, "watched"));
}

TEST(Expiry, ARenamedRegionStartsItsTimeAnew) {
  const Daemon daemon(kOnSock, "spaces: [{name: 'scratch/*', expire: 3s}]");
  const RegionClient client = daemon.client();
  client.create("old", 1);
  client.create("scratch/clock", 1);
  await_expiry(client, "scratch/clock");
  const auto renamed = std::chrono::steady_clock::now();
  client.rename("old", "scratch/old");
  await_expiry(client, "scratch/old");
  EXPECT_GE(std::chrono::steady_clock::now() - renamed, 3s);
}

TEST(Expiry, ABackupDoesNotTakeTheExpiryOfASpaceWithIt) {
  const Daemon daemon(kOnSock, "spaces: [{name: 'daily/*', expire: 1d}]");
  const RegionClient client = daemon.client();
  client.create("daily/table", 8);
  ASSERT_EQ(client.stat("daily/table").expire, 24h);
  client.backup("daily/table", daemon.path("backup"));
  EXPECT_EQ(client.restore(daemon.path("backup"), "archive").expire, 0h);
}

TEST(Users, StatAndStatusSayWhoHasARegionAndWhatTheyHaveMoved) {
  const Daemon daemon(kOnSock, kShared);
  const RegionClient ann = daemon.client("ann");
  const RegionClient viewer = daemon.client("viewer");
  ann.create("ann/raw", 500'000);
  ann.create("ann/value", 8, {.versioned = true});
  write_text(ann.open("ann/raw"), 0, std::string(400'000, 'x'));
  read_text(viewer.open("ann/raw", Access::kRead), 0, 1234);
  const Region value = viewer.open("ann/value", Access::kRead);
  const Region held = value.hold().first;
  const Region mine = ann.open("ann/value");

  const RegionInfo raw = ann.stat("ann/raw");
  EXPECT_EQ(raw.traffic.written_bytes, 400'000U);
  EXPECT_EQ(raw.traffic.read_bytes, 1234U);
  EXPECT_TRUE(raw.clients.empty());
  const json clients = daemon.ask({"stat", "ann/value"}, "ann")["clients"];
  ASSERT_EQ(clients.size(), 2U);
  EXPECT_EQ(clients[0]["identity"], "viewer");
  EXPECT_EQ(clients[0]["holds"], 1);
  EXPECT_EQ(clients[1]["handles"], 1);
  EXPECT_EQ(viewer.stat("ann/value").clients.size(), 1U);

  const json status = daemon.ask({"status"}, "boss");
  EXPECT_EQ(status["regions_in_use"][0]["clients"], json({"ann", "viewer"}));
  EXPECT_EQ(status["regions_in_use"][0]["holds"], 1);
  EXPECT_EQ(status["identities"][0]["written_bytes"], 400'000);
  EXPECT_EQ(daemon.ask({"status"}, "bob")["regions_in_use"], json::array());
  EXPECT_THAT(expect_success(daemon.ctl({"status"}, "boss")), HasSubstr("ann,viewer"));
  EXPECT_THAT(daemon.get("/metrics"),
              HasSubstr("identity_read_bytes_total{identity=\"viewer\"} 1234"));
  expect_good_metrics(daemon);
}

TEST(Users, AWriterThatFindsNoMemoryIsToldWhoHoldsTheVersions) {
  const Daemon daemon(kOnSock, kShared);
  const RegionClient ann = daemon.client("ann", 1s);
  const RegionClient viewer = daemon.client("viewer");
  daemon.client("ann").create("ann/value", 512 * kKiB, {.versioned = true});
  Region value = ann.open("ann/value");
  const Region held = viewer.open("ann/value", Access::kRead).hold().first;
  store_text(value, "one");
  expect_error([&] { store_text(value, "two"); }, ZAP_ERR_RESOURCE,
               "versions are held by viewer at sock:");
}

TEST(Ages, TheyAreRightThoughEachHostsClockIsHoursOff) {
  const auto with_clock = [](const char* hours, const Words& command) {
    // The address sanitizer would otherwise refuse any library that is loaded before it.
    return in_shell(fmt::format("ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "
                                "ZAP_TEST_HOURS={} LD_PRELOAD={} exec \"$@\"",
                                hours, build_folder() + "/test/plugins/.libs/wrong_clock.so"),
                    command);
  };
  const Daemon source(kOnSock);
  const Process publisher(
      with_clock("-5", source.ctl({"publish", "feed", source.put("file", "x")})));
  await_state(source.client(), "feed", "x");
  EXPECT_GT(region::unix_ms() - source.client().stat("feed").version.time_ms, 4 * 3'600'000U);
  const Daemon files({}, fmt::format("listen: {}\ncollect: {{from: '{}', region: feed}}",
                                     kOnSock[0], source.address()));
  Process mirror(with_clock("3", files.command()));
  const std::string address = mirror.await("listening on ");
  await_state(RegionClient(address), "feed", "x");
  for (const std::string& daemon : {source.address(), address}) {
    const json shown = json::parse(
        expect_success(with_clock("9", {"zapctl", "stat", "feed", "--json", "-x", daemon})));
    EXPECT_LT(shown["age_s"], 600) << daemon;
  }
}

}  // namespace
}  // namespace libzap::test
