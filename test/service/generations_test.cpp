// The numbers of versions, in a region and in its mirrors.
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

const std::string kFleeting = "regions: {name: v, size: 4K, versioned: true}\n";
const std::string kPersistent =
    "state_dir: state\nregions: {name: v, size: 4K, versioned: true, persist: true}\n";

std::uint64_t store(const Daemon& daemon, const std::string& text, const std::string& name = "v") {
  const RegionClient client = daemon.client();
  Region region = client.open(name);
  return store_text(region, text);
}

std::uint64_t generation_at(const Daemon& daemon) {
  return daemon.client().stat("v").version.generation;
}

std::string collect_from(const Daemon& source, const std::string& terms = "region: v") {
  return fmt::format("collect: {{from: '{}', every: 20ms, {}}}\n", source.address(), terms);
}

TEST(Generations, NoNumberComesAgainAfterACrashAndACleanRestartSkipsNone) {
  Daemon daemon(kOnShm, kPersistent);
  EXPECT_EQ(store(daemon, "before any checkpoint"), 1U);
  daemon.restart(SIGKILL);
  const std::uint64_t kept = store(daemon, "kept");
  EXPECT_GT(kept, 1U);
  daemon.restart();
  EXPECT_EQ(store(daemon, "lost"), kept + 1);

  daemon.restart(SIGKILL);
  daemon.restart();
  EXPECT_EQ(generation_at(daemon), kept);
  EXPECT_GT(store(daemon, "other"), kept + 1);
  expect_failure(daemon.ctl({"write", "v", daemon.put("file", "mine"), "--if-generation",
                             std::to_string(kept + 1)}),
                 1, "is at generation");
}

TEST(Generations, NoNumberComesAgainAfterTheReservationIsLost) {
  Daemon daemon(kOnShm, kPersistent);
  store(daemon, "kept");
  daemon.restart();
  const std::uint64_t lost = store(daemon, "lost");
  daemon.stop(SIGKILL);
  std::filesystem::remove(daemon.stored("v", ".generation"));
  daemon.start();
  EXPECT_GT(store(daemon, "other"), lost + 1'000'000);
}

TEST(Generations, AMirrorFollowsANewCommitOfASourceWhoseWholeFolderWasRestored) {
  Daemon source(kOnSock, kPersistent);
  const Daemon mirror(kOnSock, collect_from(source));
  store(source, "one");
  source.restart();
  std::filesystem::copy(source.path("state"), source.path("backup"));
  for (const char* text : {"two", "three", "four"}) {
    store(source, text);
  }
  await_state(mirror.client(), "v", "four");
  source.stop();
  std::filesystem::remove_all(source.path("state"));
  std::filesystem::rename(source.path("backup"), source.path("state"));
  source.start();
  await_state(mirror.client(), "v", "four", "its source has gone back");
  store(source, "anew");
  await_state(mirror.client(), "v", "anew");
}

TEST(Generations, ABusyRegionReservesAheadOfItsCommits) {
  Daemon daemon(kOnShm, kPersistent);
  const RegionClient client = daemon.client();
  for (Region region = client.open("v"); store_text(region, "x") < 1100;) {
  }
  daemon.restart(SIGKILL);
  EXPECT_GT(store(daemon, "other"), 1100U);
}

TEST(Generations, ANumberThatCannotBeReservedIsNotUsed) {
  Daemon daemon(kOnShm, kPersistent);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  region.sync();
  const auto obstacle = std::filesystem::path(daemon.stored("v")).replace_extension(".generation");
  std::filesystem::create_directory(obstacle);
  expect_error([&] { store_text(region, "x"); }, ZAP_ERR_REMOTE_OPERATION, "cannot be reserved");
  std::filesystem::remove(obstacle);
  EXPECT_EQ(store_text(region, "x"), 1U);

  daemon.stop();
  std::ofstream(daemon.stored("v", ".generation")) << "scribble";
  expect_failure(daemon.command(), 1, ".generation' is damaged");
  expect_failure(daemon.command() + Words{"--check"}, 1, ".generation' is damaged");
}

TEST(Generations, MirrorsShowTheSourcesAndKeepWhatItHasLostUntilItCommitsAgain) {
  Daemon source(kOnSock, kPersistent);
  for (const char* text : {"one", "two", "kept"}) {
    store(source, text);
  }
  source.restart();
  Daemon mirror(kOnSock, kPersistent + collect_from(source));
  const Daemon top(kOnSock, collect_from(mirror));
  const auto expect_everywhere = [&](const std::string& text, std::uint64_t generation) {
    for (const Daemon* each : std::array<const Daemon*, 2>{&mirror, &top}) {
      await_state(each->client(), "v", text);
      EXPECT_EQ(generation_at(*each), generation);
    }
  };
  expect_everywhere("kept", 3);
  expect_everywhere("lost", store(source, "lost"));
  mirror.restart(SIGKILL);
  expect_everywhere("lost", 4);

  source.restart(SIGKILL);
  for (int round = 0; round < 2; ++round) {
    await_state(mirror.client(), "v", "lost", "its source has gone back to generation 3");
    await_state(top.client(), "v", "lost", "stale at its source");
    mirror.restart();
  }
  expect_everywhere("again", store(source, "again"));
}

TEST(Generations, AfterItsSourceIsMadeAnewOnlyAPersistentMirrorKeepsItsOwnNumbers) {
  Daemon source(kOnSock, kFleeting);
  const Daemon fleeting(kOnSock, collect_from(source));
  const Daemon persistent(kOnSock, kPersistent + collect_from(source));
  store(source, "one");
  store(source, "two");
  const RegionClient client = fleeting.client();
  await_state(client, "v", "two");
  await_state(persistent.client(), "v", "two");
  const Region handle = client.open("v", Access::kRead);
  EXPECT_EQ(handle.peek().generation, 2U);

  source.restart();
  await_state(client, "v", "two", "its source has gone back");
  store(source, "anew");
  await_state(client, "v", "anew");
  await_state(persistent.client(), "v", "anew");
  EXPECT_EQ(generation_at(fleeting), 1U);
  EXPECT_EQ(generation_at(persistent), 3U);
  expect_error([&] { load_text(handle); }, ZAP_ERR_FLUSH, "back at generation 1");
  EXPECT_EQ(load_text(handle), "anew");
}

TEST(Collecting, OnlyAStarIsSpecialInAPattern) {
  const Daemon source(kOnSock);
  for (const char* name : {"1x-a", "[1]x-a", "[1]?\\-a"}) {
    source.client().create(name, 100, {.versioned = true});
    store(source, "value", name);
  }
  const Daemon daemon(kOnSock, collect_from(source, "region: '[1]?\\-*'"));
  const RegionClient client = daemon.client();
  await_state(client, "[1]?\\-a", "value");
  EXPECT_EQ(client.list().size(), 2U);  // with 'default'
}

TEST(Collecting, APatternTakesOverNoRegionOfAClient) {
  const Daemon source(kOnSock);
  const std::string declared =
      "state_dir: state\nregions: [{name: written, size: 4K, versioned: true},"
      " {name: empty, size: 4K, versioned: true}]\n";
  Daemon daemon(kOnSock, declared);
  for (const char* name : {"made", "unwritten", "written", "empty"}) {
    source.client().create(name, 100, {.versioned = true});
    store(source, "theirs", name);
  }
  const RegionClient client = daemon.client();
  for (const char* name : {"made", "unwritten"}) {
    client.create(name, 100, {.persist = true, .versioned = true});
  }
  store(daemon, "ours", "made");
  store(daemon, "ours", "written");
  daemon.reload(declared + collect_from(source, "region: '*'"));
  await_state(client, "empty", "theirs");
  daemon.process().await("is a client's region here");
  for (const auto& [name, text] :
       {std::pair("made", "ours"), {"unwritten", ""}, {"written", "ours"}}) {
    EXPECT_EQ(load_text(client.open(name)), text);
  }
  client.remove("made");
  await_state(client, "made", "theirs");
}

TEST(Collecting, APatternTakesOverNoDeclaredRegionThatAProducerHasFilled) {
  const Daemon source(kOnSock, kFleeting);
  store(source, "theirs");
  Daemon daemon(kOnSock, kPersistent);
  {
    const Process producer(
        daemon.ctl({"publish", "v", daemon.put("file", "ours"), "--size", "4K"}));
    await_state(daemon.client(), "v", "ours");
  }
  daemon.configure(kPersistent + collect_from(source, "region: '*'"));
  daemon.restart();
  daemon.process().await("is a client's region here");
  EXPECT_EQ(load_text(daemon.client().open("v")), "ours");
}

TEST(Collecting, ACycleOfPatternsIsNamedAndMakesNoRegionForEver) {
  Daemon first(kOnSock, kFleeting);
  const Daemon second(kOnSock, collect_from(first, "region: '*', as: 'a/*'"));
  const Daemon third(kOnSock, collect_from(second, "region: '*', as: 'b/*'"));
  store(first, "value");
  first.reload(kFleeting + collect_from(third, "region: '*', as: 'c/*'"));
  EXPECT_EQ(
      first.process().await("the collectors form a cycle, which would take "),
      fmt::format("'c/b/a/v' here from 'b/a/v' at {} from 'a/v' at {} from 'v' at {}, and that "
                  "is this daemon",
                  third.address(), second.address(), first.address()));
  EXPECT_THAT(first.ask({"status"})["faults"].dump(), HasSubstr("cycle"));
  EXPECT_EQ(expect_success(first.ctl({"ls", "--names"})), "default\nv\n");
}

TEST(Collecting, ACycleOfNamesIsNamedUntilItIsBroken) {
  Daemon first(kOnSock, kFleeting);
  store(first, "value");
  const Daemon second(kOnSock, collect_from(first));
  await_state(second.client(), "v", "value");
  first.reload(kFleeting + collect_from(second));
  await_state(first.client(), "v", "value", "cycle");
  await_state(second.client(), "v", "value", "cycle");

  first.reload(kFleeting + collect_from(second, "region: v, as: back"));
  store(first, "next");
  await_state(first.client(), "back", "next");
}

}  // namespace
}  // namespace libzap::test
