// Restarts in place, on SIGUSR2.
#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

std::string_view text_of(std::span<std::byte> bytes, std::size_t length) {
  return {reinterpret_cast<const char*>(bytes.data()), length};
}

// Repeats a step on a thread of its own until it is destroyed.
class Traffic {
 public:
  explicit Traffic(std::function<void(std::uint64_t turn)> step)
      : thread_([this, step = std::move(step)](const std::stop_token& stop) {
          for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
            EXPECT_NO_THROW(step(turns_ + 1));
            ++turns_;
          }
        }) {}

  void await_progress() const {
    const std::uint64_t wanted = turns_ + 3;
    wait_for([&] { return turns_ >= wanted; }, "more traffic");
  }

 private:
  std::atomic<std::uint64_t> turns_ = 0;
  std::jthread thread_;
};

// A zapd that is started through a link, which an upgrade can point elsewhere.
class Upgradable {
 public:
  explicit Upgradable(const std::string& yaml) {
    daemon.configure(yaml);
    install(program_path("zapd"));
    process = std::make_unique<Process>(
        Words{daemon.path("zapd"), "-c", daemon.path("zapd.yaml"), "-x", kOnSock[0]});
    address = process->await("listening on ");
  }

  void install(const std::string& program) const {
    fs::remove(daemon.path("zapd"));
    fs::create_symlink(program, daemon.path("zapd"));
  }

  void install_script(const std::string& body) const {
    chmod(daemon.put("script", "#!/bin/sh\n" + body + "\n").c_str(), 0700);
    install(daemon.path("script"));
  }

  const Daemon daemon;
  std::unique_ptr<Process> process;
  std::string address;
};

TEST_P(Regions, ARestartInPlaceFailsNoCallAndLosesNoWriteOrCommit) {
  const Daemon daemon({any_place()});
  const RegionClient client = daemon.client();
  client.create("raw", kMiB);
  client.create("value", 256 * kKiB, {.versioned = true});
  client.create("idle", 64, {.versioned = true});
  Region idle = client.open("idle");
  store_text(idle, "at rest");
  const pid_t pid = daemon.process().pid();

  const Region raw = client.open("raw");
  Region value = client.open("value");
  const Traffic writes([&](std::uint64_t turn) {
    EXPECT_EQ(std::strtoull(read_text(raw, 0, 21).c_str(), nullptr, 10), turn - 1);
    write_text(raw, 0, fmt::format("{:020}", turn));
  });
  const Traffic commits([&](std::uint64_t turn) {
    EXPECT_EQ(load_text(value), turn == 1 ? "" : fmt::format("{:100000}", turn - 1));
    EXPECT_EQ(store_text(value, fmt::format("{:100000}", turn)), turn);
  });
  const Traffic changes([&](std::uint64_t turn) {
    client.create(std::to_string(turn), 8);
    client.remove(std::to_string(turn));
  });
  for (int restart = 0; restart < 3; ++restart) {
    if (restart > 0) {
      daemon.restart_in_place();
    }
    for (const Traffic* each : {&writes, &commits, &changes}) {
      each->await_progress();
    }
  }
  EXPECT_EQ(load_text(idle), "at rest");
  EXPECT_EQ(store_text(idle, "again"), 2U);
  EXPECT_EQ(daemon.process().pid(), pid);
  EXPECT_EQ(daemon.ask({"status"})["restarts"], 2);
}

TEST(RestartInPlace, PointersHoldsAndDraftsOnShmStayGood) {
  const Daemon daemon(kOnShm);
  const RegionClient client = daemon.client();
  client.create("raw", 4096);
  client.create("value", 4096, {.versioned = true});
  const Region raw = client.open("raw");
  const std::span pointer = raw.map();
  Region value = client.open("value");
  store_text(value, "held");
  const Region held = value.hold().first;
  const std::span held_bytes = held.map();
  Region draft = value.draft();
  write_text(draft, 0, "dr");

  daemon.restart_in_place();
  std::memcpy(pointer.data(), "stored", 6);
  EXPECT_EQ(expect_success(daemon.ctl({"read", "raw", "--length", "6"})), "stored");
  EXPECT_EQ(read_text(raw, 0, 6), "stored");
  write_text(draft, 2, "aft");
  EXPECT_EQ(draft.commit(5).generation, 2U);
  for (const char* text : {"3rd", "4th", "5th"}) {
    store_text(value, text);
  }
  EXPECT_EQ(text_of(held_bytes, 4), "held");
  EXPECT_EQ(read_text(held, 0, 4), "held");
  held.release();
}

TEST(RestartInPlace, ANewClientIsNeverRefused) {
  const Folder folder;
  Daemon daemon({kOnSock[0], kOnShm[0], "shm:" + folder.path() + "/socket"});
  const Traffic arrivals([&](std::uint64_t turn) {
    EXPECT_EQ(RegionClient(daemon.address(turn % 3)).list().size(), 1U);
  });
  for (int restart = 0; restart < 3; ++restart) {
    arrivals.await_progress();
    daemon.restart_in_place();
  }
  arrivals.await_progress();
}

TEST(RestartInPlace, EveryKeyOfTheConfigurationTakesEffect) {
  Daemon daemon(kOnSock, R"(
state_dir: old
regions: [{name: grows, size: 4K}, {name: kept, size: 4K, versioned: true, persist: true}])");
  const RegionClient client = daemon.client();
  write_text(client.open("grows"), 0, "small");
  Region kept = client.open("kept");
  store_text(kept, "only in memory");

  daemon.configure(fmt::format(R"(
listen: shm:{}
metrics: 127.0.0.1:0
io: {{threads: 3}}
state_dir: state
limits: {{regions: 77}}
regions:
- {{name: grows, size: 1M, persist: true}}
- {{name: kept, size: 8K, versioned: true, persist: true}}
- {{name: new, size: 1K}})",
                               daemon.path("socket")));
  daemon.restart_in_place();
  const RegionClient local("shm:" + daemon.path("socket"));
  EXPECT_EQ(local.stat("grows").size, kMiB);
  EXPECT_EQ(local.stat("kept").size, 8 * kKiB);
  EXPECT_EQ(local.stat("new").size, kKiB);
  EXPECT_EQ(daemon.ask({"status"})["regions_limit"], 77);
  EXPECT_EQ(daemon.metric("last_restart_successful"), 1);
  EXPECT_EQ(load_text(kept), "only in memory");

  daemon.stop(SIGKILL);
  daemon.start();
  const RegionClient later("shm:" + daemon.path("socket"));
  EXPECT_EQ(read_text(later.open("grows"), 0, 5), "small");
  EXPECT_EQ(load_text(later.open("kept")), "only in memory");
}

TEST(RestartInPlace, ALoweredLimitOnlyStopsGrowth) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  client.create("large", 8 * kMiB);
  daemon.configure("limits: {memory: 4MiB}");
  daemon.restart_in_place();
  expect_error([&] { client.create("more", 1); }, ZAP_ERR_RESOURCE, "limit of 4 MiB");
}

TEST(RestartInPlace, NoStartUsesAStateFolderThatWasNotFilled) {
  Daemon daemon(kOnSock, "state_dir: old");
  daemon.client().create("kept", 8, {.persist = true});
  daemon.configure("state_dir: state\nregions: {name: kept, size: 8}");
  daemon.restart_in_place("did not restart");
  daemon.stop(SIGKILL);
  daemon.configure("state_dir: state");
  expect_failure(daemon.command(), 1, "did not finish moving its checkpoints from '");
}

TEST_P(Regions, AClientDoesNotFallBackAtARestartInPlace) {
  const Daemon daemon({any_port(), kOnShm[0]});
  const RegionClient client(Words{daemon.address(0), daemon.address(1)});
  const std::string preferred = client.address();
  const Region region = client.open("default");
  daemon.restart_in_place();
  write_text(region, 0, "after");
  EXPECT_EQ(client.address(), preferred);
}

TEST(RestartInPlace, ACheckpointThatIsUpToDateIsNotWrittenAgain) {
  const Daemon daemon(kOnSock, "state_dir: state\nmetrics: 127.0.0.1:0");
  const RegionClient client = daemon.client();
  client.create("kept", kMiB, {.persist = true});
  const Region kept = client.open("kept");
  write_text(kept, 0, "saved");
  kept.sync();
  daemon.restart_in_place();
  kept.sync();
  EXPECT_EQ(daemon.metric("checkpoints_total"), 0);
  expect_failure({"zapd", "-c", daemon.path("zapd.yaml"), "-x", kOnSock[0]}, 1,
                 "locked by another");
}

TEST(RestartInPlace, ARightThatTheNewConfigurationTakesAwayEndsAMapping) {
  const auto yaml = [](const std::string& writer) {
    return "auth: {keys: {boss: boss.key, other: other.key}, admins: boss}\n"
           "regions: {name: shared, size: 4K, write: " +
           writer + "}";
  };
  const Daemon daemon(kOnShm, yaml("other"));
  const RegionClient other = daemon.client("other");
  const Region mapped = other.open("shared");
  const std::span pointer = mapped.map();
  std::memcpy(pointer.data(), "before", 6);
  daemon.configure(yaml("boss"));
  daemon.restart_in_place();
  std::memcpy(pointer.data(), "after!", 6);
  EXPECT_EQ(read_text(daemon.client("boss").open("shared"), 0, 6), "before");
}

TEST(RestartInPlace, ABadConfigurationLeavesTheOldDaemonServing) {
  const Daemon other(kOnSock);
  const Daemon daemon(kOnSock, "state_dir: state\nregions: {name: r, size: 1M, persist: true}");
  const RegionClient client = daemon.client();
  const Region region = client.open("r");
  write_text(region, 0, "still here");
  for (const auto& [yaml, cause] : std::vector<std::pair<std::string, std::string>>{
           {"regoins: []", "unknown key 'regoins'"},
           {"", "'r' is persistent, so the configuration needs a state_dir"},
           {"state_dir: state\nlimits: {memory: 2M}\nregions: {name: r, size: 2M, persist: true}",
            "would pass the memory limit"},
           {"state_dir: state\nregions: {name: r, size: 1M, versioned: true}",
            "keeps its content only"},
           {"state_dir: state\nlisten: " + other.address(), "stop what holds the port"}}) {
    daemon.configure(yaml);
    daemon.restart_in_place(cause);
    EXPECT_EQ(read_text(region, 0, 10), "still here");
  }
  EXPECT_THAT(daemon.process().err(), Not(HasSubstr("restarting in place")));
  EXPECT_THAT(daemon.ask({"status"})["faults"].dump(),
              HasSubstr("the last restart in place failed"));
}

TEST(RestartInPlace, ABadProgramLeavesTheOldDaemonServingAndAGoodOneIsTheOneThatRuns) {
  Upgradable zapd("");
  const RegionClient client(zapd.address);
  const Region region = client.open("default");
  write_text(region, 0, "still here");
  const auto expect_refusal = [&](const std::string& cause) {
    restart_in_place(*zapd.process, cause);
    EXPECT_EQ(read_text(region, 0, 10), "still here");
  };
  zapd.install("/nonexistent");
  expect_refusal("No such file");
  zapd.install(zapd.daemon.path("zapd.yaml"));
  expect_refusal("Permission denied");
  zapd.install("/bin/true");
  expect_refusal("is not a zapd that can take over");
  zapd.install_script("echo 'Info: the configuration is good'");  // as an earlier release does
  expect_refusal("is not a zapd that can take over");
  zapd.install_script("kill -SEGV $$");
  expect_refusal("it said nothing");

  zapd.install_script("echo 'the new one' >&2; exec " + program_path("zapd") + " \"$@\"");
  restart_in_place(*zapd.process);
  EXPECT_THAT(zapd.process->err(), HasSubstr("the new one"));
  EXPECT_EQ(read_text(region, 0, 10), "still here");
}

TEST(RestartInPlace, AConfigurationThatGoesBadAfterItsCheckLosesNothing) {
  Upgradable zapd("");
  write_text(RegionClient(zapd.address).open("default"), 0, "still here");
  zapd.install_script(
      fmt::format(R"(case $* in *--check) ;; *) echo 'bad: 1' >{} ;; esac; exec {} "$@")",
                  zapd.daemon.path("zapd.yaml"), program_path("zapd")));
  restart_in_place(*zapd.process, "keeps its regions, but serves nobody");
  zapd.daemon.configure("listen: shm:" + zapd.daemon.path("socket"));
  restart_in_place(*zapd.process);
  EXPECT_EQ(read_text(RegionClient("shm:" + zapd.daemon.path("socket")).open("default"), 0, 10),
            "still here");
}

TEST(RestartInPlace, AStopAtAnyMomentOfItStillWritesTheLastCheckpoint) {
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: r, size: 4K, persist: true}");
  for (const int delay : {0, 5, 60, 102, 105, 110}) {
    const std::string text = fmt::format("{:04}", delay);
    write_text(daemon.client().open("r"), 0, text);
    daemon.process().signal(SIGUSR2);
    if (delay > 0) {
      daemon.process().await("restarting in place");
      std::this_thread::sleep_for(delay * 1ms);
    }
    daemon.restart();
    EXPECT_EQ(read_text(daemon.client().open("r"), 0, 4), text);
  }
}

TEST(RestartInPlace, ProducersAndMirrorsGoOn) {
  const Daemon source(kOnSock);
  const Daemon mirror(
      kOnSock, fmt::format("collect: {{from: '{}', region: '*', every: 50ms}}", source.address()));
  const RegionClient producer = source.client();
  std::string buffer = "one";
  const Publication publication =
      producer.publish("feed", std::as_bytes(std::span(buffer)), {50ms});
  publication.commit(3);
  const RegionClient reader = mirror.client();
  await_state(reader, "feed", "one");
  source.restart_in_place();
  mirror.restart_in_place();
  publication.begin();
  buffer.replace(0, 3, "two");
  publication.commit(3);
  await_state(reader, "feed", "two");
  EXPECT_EQ(reader.stat("feed").version.generation, 2U);
}

}  // namespace
}  // namespace libzap::test
