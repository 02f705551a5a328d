// The commands that change regions, and backups.
#include <poll.h>
#include <sys/inotify.h>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

const std::string kStaff = R"(
state_dir: state
auth: {keys: {boss: boss.key, ann: ann.key, bob: bob.key}, admins: boss}
)";

std::string varied_text(std::size_t length) {
  std::string text;
  while (text.size() < length) {
    text += fmt::format("{} ", text.size());
  }
  return text.substr(0, length);
}

Words names_in(const RegionClient& client) {
  Words names;
  for (const RegionInfo& info : client.list()) {
    names.push_back(info.name);
  }
  return names;
}

TEST_P(Regions, AResizedRawRegionKeepsItsContentAndItsHandlesUnlessItShrinks) {
  const Daemon daemon({any_port()});
  const RegionClient client = daemon.client();
  client.create("r", 4096);
  const Region early = client.open("r");
  write_text(early, 4090, "abcdef");
  expect_success(daemon.ctl({"resize", "r", "--size", "1M"}));
  write_text(early, 0, "later");
  const Region grown = client.open("r");
  EXPECT_EQ(grown.size(), kMiB);
  EXPECT_EQ(read_text(grown, 0, 5) + read_text(grown, 4090, 8), std::string("laterabcdef\0\0", 13));

  expect_error([&] { client.resize("r", 4095); }, ZAP_ERR_BUSY, "has data beyond its first 4095");
  EXPECT_EQ(read_text(grown, 4090, 6), "abcdef");
  client.resize("r", 4096);
  expect_error([&] { read_text(grown, 0, 1); }, ZAP_ERR_REMOTE_MAP, "or smaller");
  EXPECT_EQ(read_text(client.open("r"), 4090, 6), "abcdef");
  EXPECT_EQ(daemon.ask({"status"})["memory"], kMiB + 4096);
}

TEST(Administration, AResizedVersionedRegionKeepsItsVersionAndItsHolds) {
  const Daemon daemon(kOnShm, "limits: {memory: 4M}");
  const RegionClient client = daemon.client();
  client.create("v", 16, {.versioned = true});
  Region region = client.open("v");
  store_text(region, "first value");
  const Region held = region.hold().first;
  expect_error([&] { client.resize("v", 5); }, ZAP_ERR_BUSY, "does not fit");
  expect_error([&] { client.resize("v", 2 * kMiB); }, ZAP_ERR_RESOURCE, "memory limit");
  client.resize("v", 200'000);
  EXPECT_EQ(load_text(region), "first value");
  EXPECT_EQ(store_text(region, varied_text(200'000)), 2U);
  EXPECT_EQ(read_text(held, 0, 11), "first value");

  store_text(region, "short");
  Region draft = region.draft();
  client.resize("v", 8);
  expect_error([&] { draft.commit(100); }, ZAP_ERR_LAPSED, "taken back");
  EXPECT_EQ(load_text(region), "short");
}

TEST(Administration, APointerFollowsARegionThatGrows) {
  const Daemon daemon(kOnShm);
  const RegionClient client = daemon.client();
  client.create("r", 4096);
  const Region region = client.open("r");
  const std::span pointer = region.map();
  client.resize("r", kMiB);
  write_text(client.open("r"), 0, "x");
  expect_error([&] { read_text(region, 0, 1); }, ZAP_ERR_FLUSH, "stores through its pointer");
  EXPECT_EQ(pointer[0], std::byte{'x'});
}

TEST_P(Regions, ARenamedRegionKeepsAllButItsHandles) {
  Daemon daemon({any_port()}, kStaff);
  const RegionClient client = daemon.client("boss");
  client.create("old", 4096, {.persist = true, .readers = {"ann"}, .versioned = true});
  client.create("taken", 1);
  Region region = client.open("old");
  store_text(region, "one");
  store_text(region, "two");
  expect_error([&] { client.rename("old", "taken"); }, ZAP_ERR_EXISTS, "already exists");
  expect_error([&] { client.rename("default", "x"); }, ZAP_ERR_BUSY, "every daemon has it");
  expect_success(daemon.ctl({"rename", "old", "new"}, "boss"));
  expect_error([&] { load_text(region); }, ZAP_ERR_REMOTE_MAP, "removed or renamed");
  EXPECT_EQ(client.stat("new").version.generation, 2U);

  daemon.restart(SIGKILL);
  const RegionClient ann = daemon.client("ann");
  EXPECT_EQ(names_in(ann), Words{"new"});
  EXPECT_EQ(load_text(ann.open("new", Access::kRead)), "two");
  Region again = client.open("new");
  EXPECT_GT(store_text(again, "three"), 2U);
}

TEST(Administration, ARenameThatAKillCutShortEndsWithOneOfTheTwoNames) {
  Daemon daemon(kOnSock, "state_dir: state");
  daemon.client().create("old", 8, {.persist = true});
  const std::string old_file = daemon.stored("old");
  const std::string old_content = slurp(old_file);
  const std::string note = fs::path(old_file).replace_extension(".renaming");
  daemon.stop();
  std::ofstream(note) << "old\nnew";
  daemon.start();
  EXPECT_EQ(names_in(daemon.client()), (Words{"default", "old"}));

  daemon.client().rename("old", "new");
  daemon.stop();
  std::ofstream(note) << "old\nnew";
  std::ofstream(old_file) << old_content;
  daemon.start();
  EXPECT_EQ(names_in(daemon.client()), (Words{"default", "new"}));
  EXPECT_FALSE(fs::exists(note) || fs::exists(old_file));
}

TEST(Administration, ACopyHasTheContentButNotTheRightsAndGoesItsOwnWay) {
  Daemon daemon(kOnSock, kStaff);
  const RegionClient client = daemon.client("boss");
  for (const std::size_t size : {std::size_t{1001}, std::size_t{300'001}}) {
    const std::string text = varied_text(size);
    client.create("raw", size, {.persist = true, .readers = {"ann"}});
    client.create("value", size + 9, {.versioned = true});
    write_text(client.open("raw"), 0, text);
    Region value = client.open("value");
    store_text(value, text);
    expect_success(daemon.ctl({"copy", "raw", "raw2"}, "boss"));
    client.copy("value", "value2");
    expect_error([&] { client.copy("raw", "value2"); }, ZAP_ERR_EXISTS, "already exists");
    store_text(value, "changed");
    Region copy = client.open("value2");
    EXPECT_EQ(load_text(copy), text);
    EXPECT_EQ(store_text(copy, "its own"), 2U);
    EXPECT_EQ(load_text(value), "changed");
    daemon.restart(SIGKILL);
    EXPECT_EQ(read_text(client.open("raw2"), 0, size), text);
    EXPECT_EQ(client.stat("raw2").readers, Words{});
    EXPECT_EQ(client.remove_matching("raw*"), 2U);
  }
}

TEST_P(Regions, GrantedRightsAreShownLastAsTheRegionDoesAndCanBeRevokedFromAClientThatHasThem) {
  Daemon daemon({any_port()}, kStaff);
  const RegionClient boss = daemon.client("boss");
  boss.create("r", 4096, {.persist = true});
  expect_success(daemon.ctl({"grant", "r", "--read", "bob", "--write", "ann"}, "boss"));
  daemon.restart(SIGKILL);
  const json shown = daemon.ask({"stat", "r"}, "bob");
  EXPECT_EQ(shown["owner"], "boss");
  EXPECT_EQ(shown["readers"], json({"bob"}));
  EXPECT_EQ(shown["writers"], json({"ann"}));

  const RegionClient ann = daemon.client("ann");
  const Region region = ann.open("r");
  write_text(region, 0, "allowed");
  expect_success(daemon.ctl({"revoke", "r", "ann"}, "boss"));
  expect_error([&] { write_text(region, 0, "too late"); }, ZAP_ERR_REMOTE_PERMISSION, "denied");
  EXPECT_EQ(read_text(boss.open("r"), 0, 7), "allowed");
  expect_failure(daemon.ctl({"revoke", "r", "ann"}, "boss"), 1,
                 "is not among the readers or writers");
  daemon.restart(SIGKILL);
  EXPECT_EQ(boss.stat("r").writers, Words{});
}

TEST(Administration, EachCommandIsRefusedWithoutTheRightToIt) {
  const Daemon daemon(kOnSock, kStaff);
  const RegionClient boss = daemon.client("boss");
  boss.create("r", 8, {.persist = true, .readers = {"bob"}, .writers = {"ann"}});
  boss.create("secret", 8);
  const std::string file = daemon.path("backup");
  boss.backup("r", file);
  for (const Words& words : std::vector<Words>{{"resize", "r", "--size", "9"},
                                               {"rename", "r", "s"},
                                               {"copy", "r", "s"},
                                               {"grant", "r", "--write", "bob"},
                                               {"revoke", "r", "bob"},
                                               {"rm", "--match", "*"},
                                               {"restore", file, "--as", "s"},
                                               {"backup", "secret", daemon.path("stolen")}}) {
    expect_failure(daemon.ctl(words, "ann"), 4, "access denied");
  }
  expect_failure(daemon.ctl({"sync", "--all"}, "bob"), 4, "access denied");
  expect_failure(daemon.ctl({"grant", "r", "--read", "ann,bob"}, "boss"), 1,
                 "no client can prove to be 'ann,bob'");
  EXPECT_EQ(names_in(boss), (Words{"default", "r", "secret"}));
  EXPECT_FALSE(fs::exists(daemon.path("stolen")));
}

TEST(Administration, RmMatchPassesOverDeclaredRegionsAndSyncAllSavesEveryPersistentOne) {
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: job/declared, size: 1}");
  const RegionClient client = daemon.client();
  for (const char* name : {"job/1", "job/2", "jo?/3", "other"}) {
    client.create(name, 8, {.persist = true});
    write_text(client.open(name), 0, name);
  }
  EXPECT_EQ(daemon.ask({"rm", "--match", "job/*"})["removed"], 2);
  EXPECT_EQ(daemon.ask({"sync", "--all"})["synced"], 2);
  expect_failure(daemon.ctl({"rm", "other", "--match", "*"}), 2, "either a REGION or --match");
  expect_failure(daemon.ctl({"rm", "--match", ""}), 2, "");
  daemon.restart(SIGKILL);
  EXPECT_EQ(names_in(client), (Words{"default", "jo?/3", "job/declared", "other"}));
  EXPECT_EQ(read_text(client.open("other"), 0, 5), "other");
}

TEST_P(Regions, ABackupRestoresOnAnotherDaemonWithItsGenerationAndRights) {
  const Daemon first({any_port()}, kStaff);
  Daemon second({any_port()}, kStaff);
  const RegionClient from = first.client("boss");
  const std::string text = varied_text(300'001);
  from.create("raw", text.size(), {.writers = {"ann"}});
  from.create("value", kMiB, {.persist = true, .versioned = true, .expire = 1h});
  from.create("empty", 8, {.versioned = true});
  write_text(from.open("raw"), 0, text);
  Region value = from.open("value");
  store_text(value, "earlier");
  store_text(value, text);
  for (const char* name : {"raw", "value", "empty"}) {
    expect_success(first.ctl({"backup", name, first.path(name)}, "boss"));
    EXPECT_EQ(second.ask({"restore", first.path(name)}, "boss")["region"], name);
  }
  const RegionClient to = second.client("boss");
  EXPECT_EQ(read_text(second.client("ann").open("raw"), 0, text.size()), text);
  EXPECT_EQ(to.stat("empty").version.generation, 0U);
  expect_error([&] { to.restore(first.path("raw")); }, ZAP_ERR_EXISTS, "already exists");

  second.restart(SIGKILL);
  const RegionInfo restored = to.stat("value");
  EXPECT_EQ(restored.version.generation, 2U);
  EXPECT_EQ(restored.version.time_ms, from.stat("value").version.time_ms);
  EXPECT_EQ(restored.expire, 1h);
  Region again = to.open("value");
  EXPECT_EQ(load_text(again), text);
  EXPECT_GT(store_text(again, "next"), 1'000'000'000U);
}

TEST(Backups, ACheckpointOfEitherFormatCanBeRestored) {
  const Daemon daemon(kOnSock, "state_dir: state");
  const RegionClient client = daemon.client();
  for (const char* folder : {"format-1", "format-1-versioned", "format-2"}) {
    Daemon loader({}, "state_dir: state\nlisten: " + kOnSock[0]);
    fs::copy(source_path(std::string("test/service/") + folder), loader.path("state"));
    loader.start();
    for (const auto& entry :
         fs::directory_iterator(source_path(std::string("test/service/") + folder))) {
      const std::string name = client.restore(entry.path()).name;
      EXPECT_EQ(expect_success(daemon.ctl({"read", name})),
                expect_success(loader.ctl({"read", name})));
      client.remove(name);
    }
  }
}

TEST(Backups, ADamagedOneRestoresNothingAndAFailedOneKeepsTheOldFile) {
  const Daemon daemon(kOnSock, "state_dir: state");
  const RegionClient client = daemon.client();
  client.create("r", 300'000, {.persist = true});
  const std::string file = daemon.path("backup");
  client.backup("r", file);
  std::string content = slurp(file);
  expect_failure(daemon.ctl({"backup", "missing", file}), 1, "no region 'missing'");
  expect_failure(daemon.ctl({"backup", "r", "/dev/null"}), 2, "not a regular file");
  EXPECT_EQ(slurp(file), content);

  expect_failure(
      daemon.ctl({"restore", daemon.put("short", content.substr(0, 200'000)), "--as", "s"}), 1,
      "cut short");
  content[200'000] ^= 1;
  expect_error([&] { client.restore(daemon.put("flipped", content), "s"); },
               ZAP_ERR_LOCAL_OPERATION, "does not match its checksum");
  EXPECT_EQ(names_in(client), (Words{"default", "r"}));
  EXPECT_EQ(client.restore(file, "s").size, 300'000U);
}

TEST(Backups, ARestoreThatIsKilledLeavesNothingBehind) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  client.create("r", 128 * kMiB);
  write_text(client.open("r"), 128 * kMiB - 3, "end");
  client.backup("r", daemon.path("backup"));
  const auto regions = [&] { return json::parse(client.status())["regions"]; };
  Process restore(daemon.ctl({"restore", daemon.path("backup"), "--as", "s"}));
  wait_for([&] { return regions() == 3; }, "the restore to begin");
  restore.signal(SIGKILL);
  restore.wait();
  wait_for([&] { return regions() == names_in(client).size(); }, "the staged region to go");
  if (regions() == 2) {
    client.restore(daemon.path("backup"), "s");
  }
  EXPECT_EQ(read_text(client.open("s"), 128 * kMiB - 3, 3), "end");
}

// Each command turns the one region "a" into something else, which is whole if it is there at all.
TEST(Administration, AKillOfTheDaemonLeavesEachRegionAsBeforeOrAsAfter) {
  const std::string text = varied_text(kMiB);
  Daemon daemon(kOnSock, kStaff);
  unsigned round = 0;
  for (const Words& words : std::vector<Words>{{"resize", "a", "--size", "2M"},
                                               {"rename", "a", "b"},
                                               {"copy", "a", "b"},
                                               {"grant", "a", "--read", "ann"},
                                               {"restore", daemon.path("backup"), "--as", "b"}}) {
    for (unsigned changes = 1; changes <= 3; ++changes) {
      const RegionClient client = daemon.client("boss");
      client.create("a", kMiB, {.persist = true, .versioned = ++round % 2 == 0});
      expect_success(daemon.ctl({"write", "a", daemon.put("text", text), "--sync"}, "boss"));
      client.backup("a", daemon.path("backup"));
      const Fd watch(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
      inotify_add_watch(watch.get(), daemon.path("state").c_str(),
                        IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_CLOSE_WRITE);
      Process command(daemon.ctl(words + Words{"--timeout", "1s"}, "boss"));
      for (unsigned seen = 0; seen < changes && !command.exited();) {
        std::array<char, sizeof(inotify_event) + NAME_MAX + 1> event{};
        pollfd ready{watch.get(), POLLIN, 0};
        seen +=
            poll(&ready, 1, 10) > 0 && read(watch.get(), event.data(), event.size()) > 0 ? 1 : 0;
      }
      daemon.stop(SIGKILL);
      const bool succeeded = command.wait() == 0;
      daemon.start();

      Words names = names_in(client);
      std::erase(names, "default");
      SCOPED_TRACE(fmt::format("{} after {} changes", words[0], changes));
      if (words[0] == "rename") {
        EXPECT_THAT(names, testing::AnyOf(Words{"b"}, Words{succeeded ? "b" : "a"}));
      } else {
        EXPECT_THAT(names, testing::AnyOf(Words{"a"}, Words{"a", "b"}));
      }
      for (const std::string& name : names) {
        expect_success(daemon.ctl({"verify", name, daemon.path("text")}, "boss"));
      }
      client.remove_matching("*");
    }
  }
}

}  // namespace
}  // namespace libzap::test
