// Several daemons as one name space.
#include "test/service/cluster.hpp"

#include <future>

#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

Words names_in(const RegionClient& client) {
  Words names;
  for (const RegionInfo& info : client.list()) {
    names.push_back(info.name);
  }
  return names;
}

TEST(Cluster, EveryMemberShowsEveryRegionAndNewOnesGoWhereThereIsRoom) {
  TestCluster cluster({.yaml = "limits: {memory: 8MiB}"});
  const RegionClient first = cluster["a"].client();
  const RegionClient last = cluster["c"].client();
  Words holders;
  for (const char* name : {"x", "y", "z"}) {
    first.create(name, 5 * kMiB);
    write_text(first.open(name), 7, name);
    EXPECT_EQ(read_text(last.open(name), 7, 1), name);
    holders.push_back(primary_of(last, name));
  }
  EXPECT_THAT(holders, UnorderedElementsAre("a", "b", "c"));
  EXPECT_THAT(names_in(cluster["b"].client()), ElementsAre("default", "x", "y", "z"));
  expect_error([&] { first.create("w", 5 * kMiB); }, ZAP_ERR_RESOURCE, "no member has room");
  expect_error([&] { last.create("x", 1); }, ZAP_ERR_EXISTS, "already exists");

  const Region open = last.open("y");
  first.remove("y");
  expect_error([&] { read_text(open, 0, 1); }, ZAP_ERR_REMOTE_MAP, "removed");
  expect_error([&] { std::ignore = last.open("y"); }, ZAP_ERR_REMOTE_MAP, "there is no region 'y'");
  last.create("w", 5 * kMiB);
  const json members = cluster["a"].ask({"members"});
  ASSERT_EQ(members.size(), 3);
  EXPECT_EQ(members[1]["member"], "b");
  EXPECT_EQ(members[1]["state"], "up");
  EXPECT_EQ(members[1]["addresses"], json({cluster["b"].address()}));
  EXPECT_EQ(first.remove_matching("*"), 3);
  expect_good_metrics(cluster.add("\nmetrics: 127.0.0.1:0"));
}

TEST(Cluster, DataTakesTheFastestTransportAndSteadyTrafficAsksNoDaemon) {
  TestCluster cluster(
      {.members = 2, .lease = "5m", .yaml = "metrics: 127.0.0.1:0", .addresses = kOnSock + kOnShm});
  const RegionClient client = cluster["a"].client();
  client.create("x", kMiB);
  client.create("y", kMiB);
  const Region far = client.open(primary_of(client, "x") == "b" ? "x" : "y");
  far.map()[0] = std::byte{'!'};
  const double calls = cluster["b"].metric("calls_total");
  const double requests = cluster["b"].metric("etcd_requests_total");
  for (int round = 0; round < 1000; ++round) {
    ASSERT_EQ(read_text(far, 0, 1), "!");
  }
  EXPECT_EQ(cluster["b"].metric("calls_total"), calls);
  EXPECT_EQ(cluster["b"].metric("etcd_requests_total"), requests);
}

TEST(Cluster, AClientThatCameOverTlsStaysOnIt) {
  const Credentials credentials;
  TestCluster cluster({.members = 1, .addresses = {"tls:127.0.0.1:0", "sock:127.0.0.1:0"}});
  const Daemon plain(kOnSock, cluster.section("b"));
  const RegionClient client = cluster["a"].client();
  client.create("x", 8);
  client.create("y", 8);
  const bool is_x_here = primary_of(plain.client(), "x") == "a";
  const Region here = client.open(is_x_here ? "x" : "y");
  EXPECT_THAT(client.stat(is_x_here ? "x" : "y").clients.at(0).address,
              testing::StartsWith("tls:"));
  expect_error([&] { std::ignore = client.open(is_x_here ? "y" : "x"); }, ZAP_ERR_HOST_UNREACHABLE,
               "the member 'b' has no tls address");
}

TEST(Cluster, OfManyWhoCreateOneNameOneWinsAndAllCanOpenIt) {
  TestCluster cluster;
  std::vector<std::future<bool>> tries;
  for (const char* member : {"a", "b", "c", "a", "b", "c"}) {
    tries.push_back(std::async(std::launch::async, [client = cluster[member].client()] {
      const zap_err_t status = zap_region_create(client.get(), "count", 8, nullptr);
      EXPECT_THAT(status, testing::AnyOf(ZAP_ERR_OK, ZAP_ERR_EXISTS));
      client.open("count").fetch_add(0, 1);
      return status == ZAP_ERR_OK;
    }));
  }
  EXPECT_EQ(std::ranges::count_if(tries, [](auto& each) { return each.get(); }), 1);
  EXPECT_EQ(cluster.client().open("count").fetch_add(0, 0), tries.size());
}

TEST(Cluster, RegionsAreChangedCopiedAndRestoredThroughAnyMember) {
  TestCluster cluster;
  const RegionClient client = cluster["c"].client();
  client.create("v", kMiB, {.versioned = true, .replicas = 2});
  client.create("raw", kMiB);
  Region versions = client.open("v");
  store_text(versions, "one");
  write_text(client.open("raw"), 0, "bytes");
  for (const char* name : {"v", "raw"}) {
    client.resize(name, 2 * kMiB);
    client.resize(name, kMiB / 2);
    client.rename(name, name + std::string("2"));
  }
  expect_error([&] { client.rename("v2", "raw2"); }, ZAP_ERR_EXISTS, "already exists");
  client.copy("v2", "v3");
  client.backup("v2", cluster["a"].path("backup"));
  client.restore(cluster["a"].path("backup"), "v4");
  EXPECT_THAT(names_in(cluster["a"].client()), ElementsAre("default", "raw2", "v2", "v3", "v4"));
  EXPECT_EQ(read_text(cluster["b"].client().open("raw2"), 0, 5), "bytes");
  for (const char* name : {"v2", "v3", "v4"}) {
    EXPECT_EQ(client.stat(name).members.size(), 2) << name;
  }
  const std::string primary = primary_of(client, "v2");
  cluster[primary].stop();
  for (const char* name : {"v2", "v3", "v4"}) {
    EXPECT_EQ(load_text(cluster.client().open(name)), "one") << name;
    EXPECT_EQ(cluster.client().stat(name).size, kMiB / 2) << name;
  }
  const Daemon single(kOnSock);
  EXPECT_EQ(single.client().restore(cluster["a"].path("backup")).replicas, 1);
}

TEST(Cluster, RightsAndQuotasAreTheSameOnEveryMember) {
  const Daemon keys({}, "auth: {keys: {root: root.key, ann: ann.key}}");
  const auto auth = [&](const std::string& admin) {
    return fmt::format(
        "auth: {{keys: {{root: {}, ann: {}}}, admins: {}}}\n"
        "spaces: [{{name: 'ann/*', owners: ann, memory: 3MiB}}]\n",
        keys.path("root.key"), keys.path("ann.key"), admin);
  };
  TestCluster cluster({.lease = TestCluster::kShortLease, .yaml = auth("root")});
  const auto client = [&](const char* member, const std::string& key) {
    return RegionClient(cluster[member].address(), {{}, key, keys.path(key + ".key"), kPatience});
  };
  const RegionClient root = client("a", "root");
  const RegionClient ann = client("b", "ann");
  root.create("v", 8, {.versioned = true, .replicas = 3});
  root.create("wide", kMiB, {.shards = 3});
  expect_error([&] { std::ignore = ann.open("v"); }, ZAP_ERR_REMOTE_PERMISSION, "may not write");
  EXPECT_THAT(names_in(ann), ElementsAre());
  root.grant("v", {"ann"});
  root.grant("wide", {"ann"});
  const Region wide = ann.open("wide", Access::kRead);
  root.revoke("wide", "ann");
  for (const std::uint64_t stripe : {0U, 1U, 2U}) {
    expect_error([&] { read_text(wide, stripe * 32 * kKiB, 1); }, ZAP_ERR_REMOTE_PERMISSION, "ann");
  }
  ann.create("ann/x", 2 * kMiB);
  expect_error([&] { ann.create("ann/y", 2 * kMiB); }, ZAP_ERR_RESOURCE, "quota of 3 MiB");
  expect_error([&] { ann.drain("a"); }, ZAP_ERR_REMOTE_PERMISSION, "only admins");

  const Daemon other({}, cluster.section("d") + auth("ann"));
  Process refused(other.command() + Words{"-x", "sock:127.0.0.1:0"});
  cluster[primary_of(root, "v")].stop();
  EXPECT_EQ(ann.open("v", Access::kRead).peek().generation, 0);
  EXPECT_EQ(refused.wait(), 1);
  EXPECT_THAT(refused.err(), HasSubstr("it would give other rights than the member"));
}

TEST(Cluster, OnlyAMemberCanMakeTheCallsOfMembers) {
  TestCluster cluster({.members = 1});
  RawClient client(cluster["a"].address());
  client.call(region::Method::kHello, encode(RawClient::hello("")));
  expect_error([&] { client.call(region::Method::kRemoveFor); }, ZAP_ERR_REMOTE_PERMISSION,
               "denied");

  RawClient stranger(cluster["a"].address());
  region::Hello hello = RawClient::hello("b");
  hello.is_member = 1;
  const auto challenge =
      region::decode<region::Challenge>(stranger.call(region::Method::kHello, encode(hello)));
  const region::Proof proof =
      region::Key::of_secret("").prove(region::Key::Role::kClient, hello, challenge);
  expect_error([&] { stranger.call(region::Method::kProve, encode(proof)); },
               ZAP_ERR_REMOTE_PERMISSION, "not a member of this cluster");
}

TEST(Cluster, WhatIsNotOfferedIsRefusedByName) {
  TestCluster cluster({.members = 2});
  const auto refuse = [&](const Words& words, int status, const std::string& text) {
    expect_failure(cluster["a"].ctl(Words{"create", "x", "--size", "1MiB"} + words), status, text);
  };
  refuse({"--replicas", "2"}, 2, "a raw region cannot have replicas");
  refuse({"--shards", "2", "--versioned"}, 2, "a versioned region cannot have shards");
  refuse({"--shards", "2", "--replicas", "2"}, 2, "both replicas and shards");
  refuse({"--shards", "2", "--persist"}, 2, "a region with shards cannot persist");
  refuse({"--shards", "65"}, 2, "at most 16 replicas or 64 shards");
  refuse({"--shards", "33"}, 2, "must have at least 1.031 MiB");
  refuse({"--replicas", "3", "--versioned"}, 1, "the 3 replicas of 'x' need as many members");
  refuse({"--persist"}, 1, "has no state_dir");

  const RegionClient client = cluster.client();
  client.create("x", kMiB, {.shards = 2});
  expect_error([&] { client.resize("x", 2 * kMiB); }, ZAP_ERR_REMOTE_OPERATION, "has shards");
  expect_error([&] { client.copy("x", "y"); }, ZAP_ERR_REMOTE_OPERATION, "has shards");
  expect_error([&] { std::ignore = client.open("x").map(); }, ZAP_ERR_NOT_SUPPORTED, "has shards");
  client.create("v", 8, {.versioned = true, .replicas = 2});
  const std::array<std::byte, 8> buffer{};
  expect_error([&] { std::ignore = client.publish("v", buffer); }, ZAP_ERR_REMOTE_OPERATION,
               "has replicas, and so cannot be collected");

  const Daemon single(kOnSock);
  expect_failure(single.ctl({"create", "x", "--size", "1MiB", "--shards", "2"}), 1,
                 "shards need a cluster");
  expect_failure(single.ctl({"members"}), 1, "not in a cluster");
  expect_failure(single.ctl({"drain", "a"}), 1, "not in a cluster");
}

TEST(Cluster, ABadSectionIsRefusedWithItsCause) {
  for (const auto& [section, cause] : std::map<std::string, std::string>{
           {"{member: a}", "cluster needs 'etcd'"},
           {"{etcd: 'etcd1:2379'}", "is not of the form http://HOST:2379"},
           {"{etcd: 'http://a:1,http://b:1'}", "write several as a list"},
           {"{etcd: 'http://ann:secret@a:1'}", "a password is not offered"},
           {"{etcd: 'http://a:1', member: a/b}", "letters, digits"},
           {"{etcd: 'http://a:1', lease: 1s}", "it must be from 2s"},
           {"{etcd: 'http://a:1', ca: zapd.yaml}", "must begin with https"},
           {"{etcd: 'https://a:1', cert: zapd.yaml}", "a cert and its key go together"},
           {"{etcd: 'http://a:1', advertise: 'sock:*:1'}", "must name the host"}}) {
    const Daemon daemon({}, "cluster: " + section);
    expect_failure(daemon.command() + Words{"--check", "-x", "sock:127.0.0.1:0"}, 2, cause);
  }
}

TEST(Cluster, AMemberJoinsOverTlsAndPassesOverADeadEndpoint) {
  const EtcdServer etcd(EtcdServer::Tls::kOn);
  const Certificates others;
  const auto section = [&](const std::string& member, const std::string& ca) {
    return fmt::format(
        "cluster: {{etcd: ['https://127.0.0.1:1', '{}'], member: {}, lease: 4s, ca: {}, cert: {}, "
        "key: {}}}",
        etcd.url(), member, ca, etcd.file("client.pem"), etcd.file("client.key"));
  };
  const Daemon good(kOnSock, section("a", etcd.file("ca.pem")));
  good.client().create("x", 8);
  const Daemon doubtful(kOnSock, section("b", others.file("ca.pem")));
  EXPECT_THAT(doubtful.process().err(), HasSubstr("certificate"));
  EXPECT_EQ(good.ask({"members"}).size(), 1);
}

TEST(Cluster, AReloadLeadsTheMembersToAnotherEtcd) {
  TestCluster cluster({.members = 1, .lease = TestCluster::kShortLease});
  const RegionClient first = cluster.client();
  first.create("x", 8);
  write_text(first.open("x"), 0, "kept");
  cluster.etcd.kill();
  const EtcdServer next;
  std::string section = cluster.section("a");
  cluster["a"].reload(section.replace(section.find("http"), cluster.etcd.url().size(), next.url()));
  const Daemon other(kOnSock, section.replace(section.find("member: a"), 9, "member: b"));
  const RegionClient client = other.client();
  wait_for([&] { return client.list().size() == 2; }, "the record");
  EXPECT_EQ(read_text(client.open("x"), 0, 4), "kept");
}

TEST(Cluster, ASecondDaemonCannotTakeTheNameOfALiveMember) {
  TestCluster cluster({.members = 1, .lease = TestCluster::kShortLease});
  const Daemon twin({}, cluster.section("a"));
  expect_failure(twin.command() + Words{"-x", "sock:127.0.0.1:0"}, 1,
                 "another daemon, at " + cluster["a"].address() + ", is the member 'a'");
}

TEST(Cluster, WhatDaemonsHadStoredComesAlongWhenTheyJoin) {
  const TestCluster cluster({.members = 0});
  const std::string own = "state_dir: state\nregions: [{name: declared, size: 8}]\n";
  std::deque<Daemon> daemons;
  for (const char* member : {"a", "b"}) {
    const Daemon& daemon = daemons.emplace_back(kOnSock, own);
    daemon.client().create("model", 8, {.persist = true});
    write_text(daemon.client().open("model"), 0, member);
    daemon.configure(own + cluster.section(member));
  }
  daemons[0].restart();
  daemons[1].restart_in_place();
  daemons[1].process().await("so the one here is now 'model@b'");
  const RegionClient client = daemons[1].client();
  wait_for([&] { return client.list().size() == 4; }, "the renamed region");
  EXPECT_EQ(read_text(client.open("model"), 0, 1), "a");
  EXPECT_EQ(read_text(client.open("model@b"), 0, 1), "b");
  write_text(client.open("declared"), 0, "one");
  EXPECT_EQ(read_text(daemons[0].client().open("declared"), 0, 3), "one");
  daemons[1].configure(own);
  daemons[1].restart_in_place("it takes a stop to leave the cluster");
}

TEST(Cluster, ARegionThatWasRemovedWhileItsMemberWasAwayStaysRemoved) {
  TestCluster cluster({.members = 2, .yaml = "state_dir: state"});
  const RegionClient client = cluster.client(1s);
  cluster.client().create("x", 8, {.persist = true});
  const std::string holder = primary_of(cluster.client(), "x");
  const Daemon& other = cluster[holder == "a" ? "b" : "a"];
  cluster[holder].stop();
  expect_error([&] { std::ignore = client.open("x"); }, ZAP_ERR_HOST_UNREACHABLE,
               "'x' is on the member '" + holder + "', which is away");
  EXPECT_THAT(other.client().list().back().stale_cause, HasSubstr("which is away"));
  expect_error([&] { other.client().sync_all(); }, ZAP_ERR_HOST_UNREACHABLE,
               "not every region was synced: 'x' is on the member");
  other.client().remove("x");
  cluster[holder].start();
  wait_for([&] { return cluster[holder].ask({"status"})["regions"] == 1; }, "the removal");
  EXPECT_THAT(names_in(other.client()), ElementsAre("default"));
}

TEST(Cluster, ProducersAndExpiryWorkAsOnOneDaemon) {
  TestCluster cluster({.members = 2});
  const RegionClient client = cluster["a"].client();
  const std::string value = "sample";
  const Publication publication = client.publish("p", std::as_bytes(std::span(value)));
  publication.commit(value.size());
  await_state(cluster["b"].client(), "p", value);

  client.create("brief", 8, {.versioned = true, .expire = 1s, .replicas = 2});
  client.create("used", 8, {.versioned = true, .expire = 2s, .replicas = 2});
  const Region used = client.open("used");
  client.create("later", 8, {.expire = 3s});
  wait_for([&] { return client.list().size() == 3; }, "the expiries");
  EXPECT_THAT(names_in(client), ElementsAre("default", "p", "used"));
}

TEST(Cluster, AnIdleHandleKeepsItsRegionAfterThatHasMoved) {
  TestCluster cluster({.members = 1});
  const RegionClient client = cluster.client();
  client.create("idle", 8, {.expire = 3s});
  std::optional<Region> idle = client.open("idle");
  cluster.add();
  client.drain("a");
  client.create("clock", 8, {.expire = 4s});
  wait_for([&] { return client.list().front().name != "clock"; }, "an expiry");
  EXPECT_THAT(names_in(client), ElementsAre("default", "idle"));
  idle.reset();
  wait_for([&] { return client.list().size() == 1; }, "its expiry");
}

TEST(Cluster, AMirrorGoesOnWithTheRegionsOfTheMembersThatAreLeft) {
  TestCluster cluster({.members = 2});
  const RegionClient client = cluster["a"].client();
  std::map<std::string, std::string> on;
  for (const char* name : {"x", "y"}) {
    client.create(name, 8, {.versioned = true});
    Region region = client.open(name);
    store_text(region, "one");
    on[primary_of(client, name)] = name;
  }
  const Daemon mirror(kOnSock, fmt::format("collect: {{from: '{}', region: '*', every: 50ms}}",
                                           cluster["a"].address()));
  const RegionClient far = mirror.client();
  await_state(far, on["b"], "one");
  cluster["b"].stop();
  await_state(far, on["b"], "one", "the member 'b', which is away");
  Region left = client.open(on["a"]);
  store_text(left, "two");
  await_state(far, on["a"], "two");
  EXPECT_THAT(mirror.process().err(), Not(HasSubstr("'" + on["a"] + "' is stale")));
}

TEST(Cluster, ADrainMovesEveryKindOfRegionUnderItsOpenHandles) {
  TestCluster cluster({.members = 1, .yaml = "state_dir: state\n"});
  const RegionClient client = cluster.client();
  client.create("raw", 3 * kMiB, {.persist = true});
  client.create("once", kMiB, {.versioned = true});
  cluster.add();
  client.create("wide", kMiB, {.shards = 2});
  client.create("twice", kMiB, {.versioned = true, .replicas = 2});
  const std::string text = varied_text(kMiB);
  const Region raw = client.open("raw");
  const Region wide = client.open("wide");
  Region once = client.open("once");
  Region twice = client.open("twice");
  write_text(raw, kMiB, text);
  write_text(wide, 0, text);
  store_text(once, text);
  store_text(twice, text);
  expect_error([&] { client.drain("a"); }, ZAP_ERR_BUSY,
               "still has 2 regions: 'twice' cannot move, as no member is up that has no part");
  EXPECT_EQ(cluster["b"].ask({"members"})[0]["state"], "draining");

  cluster.add();
  EXPECT_EQ(cluster["b"].ask({"drain", "a"})["drained"], true);
  cluster["a"].stop(SIGKILL);
  EXPECT_EQ(read_text(raw, kMiB, kMiB), text);
  EXPECT_EQ(read_text(wide, 0, kMiB), text);
  for (Region* region : {&once, &twice}) {
    EXPECT_EQ(load_text(*region), text);
    EXPECT_EQ(store_text(*region, "next"), 2);
  }
  EXPECT_THAT(client.stat("twice").members, UnorderedElementsAre("b", "c"));
}

TEST(Cluster, NoWriteIsLostWhileARegionMovesBackAndForth) {
  const TestCluster cluster({.members = 2, .addresses = kOnSock + kOnShm});
  const RegionClient client = cluster.client();
  client.create("raw", kMiB);
  client.create("v", 64, {.versioned = true});
  const Region raw = client.open("raw");
  Region versions = client.open("v");
  std::atomic<bool> is_done = false;
  auto writer = std::async(std::launch::async, [&] {
    for (std::uint64_t count = 1; !is_done; ++count) {
      const std::string text = fmt::format("{:8}", count);
      write_text(raw, 0, text);
      ASSERT_EQ(store_text(versions, text), count);
      ASSERT_EQ(read_text(raw, 0, 8), text);
    }
  });
  for (const char* member : {"a", "b", "a", "b"}) {
    EXPECT_NO_THROW(client.drain(member));
    EXPECT_NO_THROW(client.undrain(member));
  }
  is_done = true;
  writer.get();
  std::ignore = raw.map();
  expect_error([&] { client.drain("a"); }, ZAP_ERR_BUSY, "a client has it mapped");
}

}  // namespace
}  // namespace libzap::test
