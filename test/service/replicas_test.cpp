// Replicated regions, and what a cluster does without its members or without etcd.
#include "test/service/cluster.hpp"

namespace libzap::test {
namespace {

const TestCluster::Options kQuick{.lease = TestCluster::kShortLease,
                                  .yaml = "metrics: 127.0.0.1:0\n"};

RegionOptions replicated(std::uint64_t replicas) {
  return {.versioned = true, .replicas = replicas};
}

TEST(Replicas, ACommitSurvivesTheLossOfAllButOneAndTheCopiesAreMadeAgain) {
  TestCluster cluster(kQuick);
  const RegionClient client = cluster.client();
  client.create("v", kMiB, replicated(3));
  Region region = client.open("v");
  store_text(region, "first");
  const std::string text = varied_text(kMiB);
  const std::uint64_t generation = store_text(region, text);
  const Words members = client.stat("v").members;
  cluster[members[0]].stop(SIGKILL);
  cluster[members[1]].stop(SIGKILL);
  EXPECT_EQ(load_text(region), text);
  EXPECT_EQ(region.peek().generation, generation);
  EXPECT_EQ(region.store({}, generation).generation, generation + 1);
  EXPECT_EQ(cluster[members[2]].metric("cluster_regions_short_of_replicas"), 1);
  EXPECT_THAT(cluster[members[2]].get("/metrics"),
              HasSubstr("zapd_region_missing_replicas{region=\"v\"} 2\n"));

  store_text(region, text);
  cluster[members[0]].start();
  cluster.add();
  await_members(client, "v", 3, members[1]);
  EXPECT_EQ(cluster[members[2]].metric("cluster_regions_short_of_replicas"), 0);
  cluster[members[2]].stop();
  EXPECT_EQ(load_text(region), text);
  EXPECT_EQ(region.peek().generation, generation + 2);
}

TEST(Replicas, TheMembersTakeTurnsAsThePrimaries) {
  const TestCluster cluster({.members = 2});
  const RegionClient client = cluster.client();
  Words primaries;
  for (const char* name : {"w", "x", "y", "z"}) {
    client.create(name, 8, replicated(2));
    primaries.push_back(primary_of(client, name));
  }
  EXPECT_THAT(primaries, testing::UnorderedElementsAre("a", "a", "b", "b"));
}

TEST(Replicas, OnlyChangedBlocksTravel) {
  TestCluster cluster({.members = 2, .yaml = kQuick.yaml});
  const RegionClient client = cluster.client();
  client.create("v", 4 * kMiB, replicated(2));
  Region region = client.open("v");
  const Daemon& replica = cluster[client.stat("v").members.at(1)];
  std::string text = varied_text(4 * kMiB);
  store_text(region, text);
  EXPECT_EQ(replica.metric("cluster_fetched_bytes_total"), text.size());
  for (const std::size_t offset : {kMiB, 3 * kMiB}) {
    ++text[offset];
    store_text(region, text);
  }
  EXPECT_EQ(replica.metric("cluster_fetched_bytes_total"), text.size() + 2 * region::kBlockSize);
  cluster[primary_of(client, "v")].stop();
  EXPECT_EQ(load_text(region), text);
}

// The reader has the old primary's memory mapped, and that process can withdraw nothing.
TEST(Replicas, NoReaderGetsAnOldValueFromASuspendedPrimary) {
  TestCluster::Options options = kQuick;
  options.addresses = kOnSock + kOnShm;
  TestCluster cluster(options);
  const RegionClient reading = cluster.client();
  reading.create("v", 64, replicated(2));
  const Words members = reading.stat("v").members;
  const RegionClient writing = cluster[members[1]].client();
  Region written = writing.open("v");
  const Region read = reading.open("v");
  const RegionClient late = cluster[members[0]].client();
  const Region read_late = late.open("v");
  store_text(written, "old");
  EXPECT_EQ(load_text(read), "old");
  EXPECT_EQ(load_text(read_late), "old");

  cluster[members[0]].process().pause();
  store_text(written, "new");
  EXPECT_EQ(load_text(read), "new");
  cluster[members[0]].process().signal(SIGCONT);
  EXPECT_EQ(load_text(read_late), "new");
  await_members(writing, "v", 2, members[0]);
}

TEST(Replicas, ADraftOfAReplacedPrimaryCannotCommit) {
  TestCluster cluster({.members = 2, .lease = TestCluster::kShortLease});
  const RegionClient client = cluster.client();
  client.create("v", 64, replicated(2));
  const Words members = client.stat("v").members;
  Region draft = client.open("v").draft(0);
  write_text(draft, 0, "stale");

  cluster[members[0]].process().pause();
  const RegionClient other = cluster[members[1]].client();
  Region region = other.open("v");
  store_text(region, "fresh");
  cluster[members[0]].process().signal(SIGCONT);
  await_members(other, "v", 2);
  cluster[members[1]].stop();
  expect_error([&] { draft.commit(5); }, ZAP_ERR_LAPSED, "taken back");
  EXPECT_EQ(load_text(region), "fresh");
}

TEST(Replicas, CommitsGoOnWithoutAReplicaThatIsSuspended) {
  TestCluster cluster({.members = 2, .lease = TestCluster::kShortLease});
  const RegionClient client = cluster.client();
  client.create("v", kMiB, replicated(2));
  const Words members = client.stat("v").members;
  const RegionClient near = cluster[members[0]].client();
  Region region = near.open("v");
  cluster[members[1]].process().pause();
  const std::string text = varied_text(kMiB);
  store_text(region, text);
  EXPECT_EQ(near.stat("v").members, Words{members[0]});
  cluster[members[1]].process().signal(SIGCONT);
  await_members(near, "v", 2);
  cluster[members[0]].stop();
  EXPECT_EQ(load_text(region), text);
}

TEST(Replicas, ARestartInPlaceKeepsThePrimaryAndItsDraft) {
  TestCluster cluster({.members = 2});
  const RegionClient client = cluster.client();
  client.create("v", 64, replicated(2));
  const Words members = client.stat("v").members;
  const Region region = client.open("v");
  Region draft = region.draft();
  write_text(draft, 0, "kept");
  cluster["a"].restart_in_place();
  cluster["b"].restart_in_place();
  EXPECT_EQ(draft.commit(4).generation, 1);
  EXPECT_EQ(client.stat("v").members, members);
  cluster[members[0]].stop();
  EXPECT_EQ(load_text(region), "kept");
}

TEST(Replicas, APersistentRegionComesBackAfterAllMembersHaveStoppedOrCrashed) {
  TestCluster cluster(
      {.members = 2, .lease = TestCluster::kShortLease, .yaml = "state_dir: state"});
  cluster.client().create("v", 64, {.persist = true, .versioned = true, .replicas = 2});
  cluster.client().create("volatile", 64, replicated(2));
  const RegionClient client = cluster.client();
  const Words members = client.stat("v").members;
  Region region = client.open("v");
  store_text(region, "old");
  cluster[members[0]].stop();
  store_text(region, "newer");
  cluster[members[1]].stop();

  cluster[members[0]].start();
  expect_error([&] { std::ignore = cluster.client(1s).open("v"); }, ZAP_ERR_HOST_UNREACHABLE,
               "the member '" + members[1] + "', which is away");
  cluster[members[1]].start();
  EXPECT_EQ(load_text(region), "newer");
  await_members(client, "v", 2);
  wait_for([&] { return client.list().size() == 2; }, "the end of the volatile region");

  const std::uint64_t generation = store_text(region, "synced");
  region.sync();
  cluster["a"].stop(SIGKILL);
  cluster["b"].stop(SIGKILL);
  cluster["a"].start();
  cluster["b"].start();
  EXPECT_EQ(load_text(region), "synced");
  EXPECT_GT(store_text(region, "later"), generation);

  // Only the replica has the last commit on its disk.
  const Words last = await_members(client, "v", 2);
  store_text(region, "unsynced");
  cluster[last[0]].stop(SIGKILL);
  cluster[last[1]].stop();
  cluster[last[0]].start();
  cluster[last[1]].start();
  EXPECT_EQ(load_text(region), "unsynced");
}

TEST(Replicas, AResizeForWhichAReplicaHasNoRoomChangesNothing) {
  TestCluster cluster({.members = 1});
  cluster.add("limits: {memory: 8MiB}");
  const RegionClient client = cluster.client();
  client.create("v", kMiB, replicated(2));
  expect_error([&] { client.resize("v", 8 * kMiB); }, ZAP_ERR_RESOURCE,
               "the memory limit of 8 MiB");
  EXPECT_EQ(client.stat("v").size, kMiB);
  EXPECT_EQ(client.stat("v").members.size(), 2);
  client.resize("v", 2 * kMiB);
  cluster[primary_of(client, "v")].stop();
  EXPECT_EQ(client.stat("v").size, 2 * kMiB);
}

TEST(Replicas, AStaleMemberThatFillsAnEmptyEtcdDestroysNothingNewer) {
  TestCluster cluster(
      {.members = 2, .lease = TestCluster::kShortLease, .yaml = "state_dir: state"});
  const RegionClient client = cluster.client();
  client.create("v", 64, {.persist = true, .versioned = true, .replicas = 2});
  const Words members = client.stat("v").members;
  Daemon& stale = cluster[members[0]];
  Daemon& fresh = cluster[members[1]];
  const RegionClient near = fresh.client();
  Region region = near.open("v");
  store_text(region, "old");
  stale.process().pause();
  // This ends its watch, from which it would learn on waking that it has been replaced.
  cluster.etcd.kill();
  cluster.etcd.start();
  store_text(region, "new");
  fresh.process().pause();
  cluster.etcd.lose_data();
  stale.process().signal(SIGCONT);
  const auto has_entered = [&] {
    const json seen = stale.ask({"status"})["cluster"];
    return seen["members"] == 1 && seen["regions"] == 1 && seen["unavailable"] == 1;
  };
  wait_for(has_entered, "the record");
  fresh.process().signal(SIGCONT);
  EXPECT_EQ(load_text(stale.client().open("v")), "new");

  // From checkpoints alone, the members cannot know of each other.
  await_members(near, "v", 2);
  stale.stop();
  store_text(region, "newest");
  fresh.stop();
  cluster.etcd.lose_data();
  stale.start();
  fresh.start();
  fresh.process().await("may be newer, and so is kept as");
  EXPECT_EQ(load_text(stale.client().open("v@" + members[1])), "newest");
}

TEST(Replicas, WithoutEtcdTheyPauseWhileOtherRegionsGoOnAndNothingIsLost) {
  TestCluster cluster(kQuick);
  const RegionClient client = cluster.client();
  client.create("v", 64, replicated(2));
  client.create("wide", kMiB, {.shards = 3});
  Region region = client.open("v");
  store_text(region, "before");
  const Words members = client.stat("v").members;
  cluster.etcd.kill();
  for (const char* member : {"a", "b", "c"}) {
    cluster[member].process().await("is out of touch with its cluster");
  }
  const RegionClient hasty = cluster.client(1s);
  const auto is_paused = [&] {
    return zap_region_stat(hasty.get(), "v", [](auto*, void*) {}, nullptr) != ZAP_ERR_OK;
  };
  wait_for(is_paused, "the end of the read lease");
  expect_error([&] { hasty.create("x", 8); }, ZAP_ERR_HOST_UNREACHABLE, "etcd at");
  const std::string text = varied_text(kMiB);
  write_text(cluster.client().open("wide"), 0, text);
  EXPECT_EQ(cluster.client().list().size(), 3);
  EXPECT_EQ(cluster["a"].metric("cluster_in_touch"), 0);
  cluster["a"].restart_in_place("did not restart");

  cluster.etcd.start();
  EXPECT_EQ(load_text(region), "before");
  store_text(region, "after");
  EXPECT_THAT(await_members(client, "v", 2), testing::Contains(members[0]));

  cluster.etcd.lose_data();
  wait_for([&] { return client.list().size() == 3 && json::parse(client.members()).size() == 3; },
           "the records");
  EXPECT_EQ(load_text(region), "after");
  EXPECT_EQ(store_text(region, "again"), 3);
  EXPECT_EQ(read_text(client.open("wide"), 0, kMiB), text);
}

}  // namespace
}  // namespace libzap::test
