// Producers, and daemons that collect from daemons.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

struct TestProducer {
  TestProducer(const Daemon& daemon, const std::string& name, std::size_t size,
               const PublishOptions& options = {20ms}, const std::string& key = "")
      : buffer(size, 0),
        client(daemon.client(key)),
        publication(client.publish(name, std::as_bytes(std::span(buffer)), options)) {}

  void say(std::string_view text) {
    publication.begin();
    publication.commit(text.copy(buffer.data(), buffer.size()));
  }

  std::string buffer;
  RegionClient client;
  Publication publication;
};

TEST_P(Regions, AProducerIsCollectedThenStaleThenBackAtANewSize) {
  const Daemon daemon({any_port()});
  const RegionClient client = daemon.client();
  auto producer = std::make_optional<TestProducer>(daemon, "p", 10);
  await_state(client, "p", "", "committed nothing yet");
  producer->say("one");
  await_state(client, "p", "one");
  Region region = client.open("p");
  EXPECT_EQ(region.pull().generation, 1U);
  producer->say("");
  EXPECT_EQ(region.pull().length, 0U);
  producer->say("two");
  EXPECT_EQ(region.pull().generation, 3U);
  expect_error([&] { store_text(region, "x"); }, ZAP_ERR_BUSY, "takes no other writer");
  expect_error([&] { client.remove("p"); }, ZAP_ERR_BUSY, "while it is collected");
  expect_error([&] { TestProducer(daemon, "p", 10); }, ZAP_ERR_EXISTS, "already published");
  expect_error([&] { TestProducer(daemon, "default", 10); }, ZAP_ERR_EXISTS, "not versioned");

  producer.reset();
  await_state(client, "p", "two", "its producer");
  producer.emplace(daemon, "p", kMiB);
  producer->say(noise(kMiB));
  await_state(client, "p", noise(kMiB));
  EXPECT_TRUE(load_text(region) == noise(kMiB));
  wait_for([&] { return json::parse(client.status())["memory"] == 3 * kMiB; },
           "the old slots to go");
}

TEST_P(Regions, AProducerThatIsNeverAtRestIsStillCollectedWhole) {
  const Daemon daemon({any_port()});
  TestProducer producer(daemon, "p", 200'000);
  producer.publication.begin();
  const std::jthread work([&](const std::stop_token& stop) {
    for (char letter = 0; !stop.stop_requested(); ++letter) {
      std::memset(producer.buffer.data(), letter, 100'000);
      std::this_thread::sleep_for(1ms);
      std::memset(producer.buffer.data() + 100'000, letter, 100'000);
      producer.publication.commit(200'000);
      producer.publication.begin();
      producer.buffer[0] = static_cast<char>(~letter);
    }
  });
  const RegionClient client = daemon.client();
  const Region region = client.open("p");
  for (std::uint64_t seen = 0; seen < 20;) {
    seen = region.watch(seen, kPatience).generation;
    const std::string text = load_text(region);
    ASSERT_TRUE(text == std::string(200'000, text.at(0)));
  }
}

TEST(Collecting, BeginAndCommitMakeNoSystemCall) {
  if (is_sanitized()) {
    GTEST_SKIP() << "a sanitizer makes calls of its own";
  }
  const Daemon daemon(kOnSock);
  TestProducer producer(daemon, "p", 4096);
  for (const bool sleeps : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      std::array<sock_filter, 4> only_exit{
          {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 0, 1),
           BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)}};
      const sock_fprog program{only_exit.size(), only_exit.data()};
      prctl(PR_SET_DUMPABLE, 0);
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
      for (int round = 0; round < 1000; ++round) {
        producer.say("text");
      }
      _exit(sleeps ? usleep(1) : 0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, sleeps ? SIGSYS : 0);
  }
}

TEST(Collecting, AnUntimedProducerIsPulledOnANoticeOrOnDemandAndUnchangedCostsNoData) {
  const Daemon daemon(kOnSock, "metrics: 127.0.0.1:0");
  TestProducer producer(daemon, "a\"b", 10, {std::nullopt});
  const RegionClient client = daemon.client();
  await_state(client, "a\"b", "", "nothing yet");
  producer.say("one");
  EXPECT_EQ(client.stat("a\"b").version.generation, 0U);
  producer.publication.notify();
  await_state(client, "a\"b", "one");
  producer.say("two");
  for (int count = 0; count < 3; ++count) {
    EXPECT_EQ(expect_success(daemon.ctl({"pull", "a\"b"})), "generation 2: 3 bytes\n");
  }
  const std::string metrics = daemon.get("/metrics");
  for (const char* line :
       {"pull_bytes_total 6", "pulls_due_total 0", R"(region_stale{region="a\"b"} 0)",
        R"(region_generation{region="a\"b"} 2)"}) {
    EXPECT_THAT(metrics, HasSubstr(fmt::format("\nzapd_{}\n", line)));
  }
  expect_good_metrics(daemon);
  const json listed = daemon.ask({"status"})["producers"].at(0);
  EXPECT_THAT(listed["source"].get<std::string>(), testing::StartsWith("owner at sock:"));
  EXPECT_EQ(daemon.ask({"stat", "a\"b"})["source"], listed["source"]);
  EXPECT_TRUE(listed["age_s"].is_number());
}

TEST(Collecting, PullsComeAtTheirOffset) {
  const Daemon daemon(kOnSock);
  const auto now = std::chrono::system_clock::now();
  const auto due = std::chrono::ceil<std::chrono::milliseconds>(now + 1s);
  TestProducer producer(daemon, "p", 10, {1h, due.time_since_epoch() % 1h});
  await_state(producer.client, "p", "", "nothing yet");
  producer.say("one");
  await_state(producer.client, "p", "one");
  EXPECT_GE(std::chrono::system_clock::now(), due);
}

TEST(Collecting, NoProducerOrSourceDelaysAnother) {
  const Listener mute("sock:127.0.0.1:0");
  Daemon daemon(kOnSock, "collect:\n- {from: '" + mute.address() + "', region: mute}\n" +
                             "- {from: 'sock:[fe80::1%no-such-link]:1', region: lost}");
  const RegionClient client = daemon.client();
  TestProducer healthy(daemon, "healthy", 10);
  TestProducer stuck(daemon, "stuck", 10);
  const std::string file = daemon.put("file", "text");
  Process stopped(daemon.ctl({"publish", "stopped", file, "--every", "20ms"}));
  stuck.say("good");
  await_state(client, "stuck", "good");
  await_state(client, "stopped", "text");

  stuck.publication.begin();
  stuck.buffer[0] = 'b';
  stopped.pause();
  for (int round = 0; round < 20; ++round) {
    healthy.say(std::to_string(round));
    await_state(client, "healthy", std::to_string(round));
  }
  await_state(client, "stuck", "good", "in the middle of an update");
  await_state(client, "stopped", "text", "slow to answer");
  await_state(client, "mute", "", "slow to answer");
  await_state(client, "lost", "", "no-such-link");
  EXPECT_THAT(daemon.ask({"status"})["faults"].dump(), HasSubstr("cannot collect 'lost'"));

  expect_error([&] { TestProducer(daemon, "stuck", 10); }, ZAP_ERR_EXISTS, "already published");
  expect_failure(daemon.ctl({"pull", "stuck", "--timeout", "1s"}), 3, "middle of an update");
  stuck.publication.commit(4);
  await_state(client, "stuck", "bood");
  // One that does not answer loses its name, and takes it up again once that is free.
  auto usurper = std::make_optional<TestProducer>(daemon, "stopped", 10);
  usurper->say("mine");
  await_state(client, "stopped", "mine");
  stopped.signal(SIGCONT);
  stopped.await("is not being collected");
  usurper.reset();
  await_state(client, "stopped", "text");
  daemon.stop();
}

TEST(Collecting, ZapctlPublishesAFileThroughGrowthLossAndARestart) {
  Daemon daemon(kOnShm);
  const RegionClient client = daemon.client();
  const std::string file = daemon.put("file", "small");
  Process publisher(daemon.ctl({"publish", "f", file, "--every", "20ms", "--timeout", "1s"}));
  const Process memory(daemon.ctl({"publish", "meminfo", "/proc/meminfo"}));
  const Process example({"docs/examples/publish_progress", daemon.address(), "job"});
  await_state(client, "f", "small");
  for (const auto& [name, start] : {std::pair("meminfo", "MemTotal:"), std::pair("job", "step ")}) {
    wait_for(
        [&, name = name, start = start] {
          return client.list().size() == 4 && load_text(client.open(name)).starts_with(start);
        },
        name);
  }
  std::filesystem::rename(daemon.put("new", noise(100'000)), file);
  await_state(client, "f", noise(100'000));
  daemon.stop(SIGKILL);
  daemon.start();
  await_state(client, "f", noise(100'000));
  daemon.stop();
  std::filesystem::rename(daemon.put("new", noise(200'000)), file);
  publisher.await("Warning: cannot connect");
  daemon.start();
  await_state(client, "f", noise(200'000));
  std::filesystem::remove(file);
  await_state(client, "f", noise(200'000), "update");
  std::filesystem::rename(daemon.put("new", "back"), file);
  await_state(client, "f", "back");
  publisher.signal(SIGTERM);
  EXPECT_EQ(publisher.wait(), 0);
  await_state(client, "f", "back", "its producer");
  client.remove("f");
  expect_failure(daemon.ctl({"publish", "f", daemon.path("absent")}), 1, "No such file");
  expect_failure(daemon.ctl({"publish", "f", daemon.put("long", noise(5001)), "--size", "5000"}), 1,
                 "over 5000 bytes");
}

TEST(Collecting, PublishingTakesTheRightToWriteThatName) {
  const auto config = [](const std::string& writers) {
    return "auth: {keys: {node: node.key, viewer: viewer.key}}\n"
           "regions: {name: fixed, size: 4, versioned: true, write: node}\n"
           "publish: {name: 'nodes/*/load', read: viewer, write: [" +
           writers + "]}";
  };
  Daemon daemon(kOnSock, config("node"));
  const auto publish = [&](const std::string& name, std::size_t size, const std::string& key) {
    return [=, &daemon] { TestProducer(daemon, name, size, {}, key); };
  };
  expect_error(publish("nodes/1/load", 4, "viewer"), ZAP_ERR_REMOTE_PERMISSION, "may not write");
  expect_error(publish("nodes/load", 4, "node"), ZAP_ERR_REMOTE_PERMISSION, "may not write");
  expect_error(publish("fixed", 5, "node"), ZAP_ERR_REMOTE_LEN, "do not fit");
  publish("fixed", 4, "node")();
  TestProducer producer(daemon, "nodes/1/load", 4, {20ms}, "node");
  producer.say("0.5");
  const RegionClient viewer = daemon.client("viewer");
  await_state(viewer, "nodes/1/load", "0.5");

  daemon.reload(config(""));
  producer.say("0.9");
  await_state(viewer, "nodes/1/load", "0.5", "has ended");
  daemon.reload(config("node"));
  await_state(viewer, "nodes/1/load", "0.9");
}

TEST(Collecting, AnEntrysReadersGetOnlyWhatItHasCollected) {
  const Daemon lower(kOnShm, "regions: {name: v, size: 100, versioned: true}");
  const auto config = [&](const std::string& terms) {
    return "auth: {keys: {node: node.key, viewer: viewer.key}}\npublish: {name: '*', write: node}\n"
           "collect:\n- {from: 'shm:/nowhere', region: '*', read: viewer}\n- {region: v, from: '" +
           lower.address() + "', " + terms + "}";
  };
  Daemon upper(kOnSock, config("every: 20ms, read: viewer"));
  const TestProducer producer(upper, "secret", 4, {}, "node");
  const RegionClient viewer = upper.client("viewer");
  await_state(viewer, "v", "");
  expect_failure(upper.ctl({"read", "secret"}, "viewer"), 4, "may not read");
  expect_failure(upper.ctl({"read", "v"}, "node"), 4, "may not read");
  upper.reload(config("every: 1h, read: viewer"));
  EXPECT_EQ(viewer.stat("v").size, 100U);
  upper.reload(config("every: 1h"));
  expect_failure(upper.ctl({"read", "v"}, "viewer"), 4, "may not read");
}

TEST(Collecting, APersistentRegionComesBackStaleAndAnEarlierDraftCannotDisplaceAProducer) {
  Daemon daemon(kOnSock, "state_dir: s\nregions: {name: v, size: 9, versioned: on, persist: on}");
  const RegionClient client = daemon.client();
  Region draft = client.open("v").draft();
  auto producer = std::make_optional<TestProducer>(daemon, "v", 9);
  producer->say("one");
  expect_error([&] { draft.commit(1); }, ZAP_ERR_BUSY, "takes no other writer");
  await_state(client, "v", "one");
  producer.reset();
  daemon.stop();
  daemon.start();
  await_state(client, "v", "one", "has not returned");
}

TEST_P(Regions, ADaemonCollectsFromAnotherByNameAndByPattern) {
  const Daemon lower({any_port()}, "auth: {keys: {up: up.key}, admins: up}");
  const std::string source = fmt::format("from: '{}', identity: up, key_file: {}, every: 20ms",
                                         lower.address(), lower.path("up.key"));
  const std::string named = "collect:\n- {" + source + ", region: v, as: copy}\n";
  Daemon upper(kOnSock, named + "- {" + source + ", region: 'n*', as: 'low/*'}\n" + "- {" + source +
                            ", region: default, as: raw}");
  const RegionClient above = upper.client();
  await_state(above, "copy", "", "no region 'v'");
  await_state(above, "raw", "", "not versioned");

  const RegionClient below = lower.client("up");
  below.create("v", kMiB, {.versioned = true});
  Region value = below.open("v");
  store_text(value, noise(kMiB));
  above.open("copy").pull();
  EXPECT_TRUE(load_text(above.open("copy")) == noise(kMiB));
  EXPECT_EQ(above.stat("copy").version.time_ms, value.peek().time_ms);

  auto producer = std::make_optional<TestProducer>(lower, "node", 10, PublishOptions{20ms}, "up");
  producer->say("one");
  await_state(above, "low/node", "one");
  producer.reset();
  await_state(above, "low/node", "one", "stale at its source");
  below.remove("node");
  wait_for([&] { return above.list().size() == 3; }, "the mirror to go");

  upper.reload(named);
  await_state(above, "raw", "", "no longer collected");
  store_text(value, "two");
  await_state(above, "copy", "two");
  upper.stop();
}

TEST(Collecting, ASourceIsReachedWithTheCertificateOfTheTlsSection) {
  const Certificates ours;
  const Daemon lower({"tls:127.0.0.1:0" + ours.ca() + ours.of("server"), kOnSock[0]},
                     "regions: {name: v, size: 8, versioned: true}");
  const RegionClient below({lower.address(1)});
  Region value = below.open("v");
  store_text(value, "one");
  const Daemon upper(
      kOnSock, fmt::format("tls: {{ca: {}, cert: {}, key: {}}}\n"
                           "collect: {{from: '{}', region: v, every: 20ms, offset: 0m}}",
                           ours.file("ca.pem"), ours.file("server.pem"), ours.file("server.key"),
                           lower.address()));
  await_state(upper.client(), "v", "one");
}

TEST(Collecting, ATreeConvergesAfterAPartitionAndARestartOfItsMiddle) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << "it needs network namespaces";
  }
  const Folder work;
  Process script(on_two_hosts("service/tree.sh") + Words{work.path()});
  EXPECT_EQ(script.wait(), 0) << script.err();
  EXPECT_EQ(script.out(),
            "first, stale: false\nfirst, stale: true\napart, stale: false\n"
            "apart, stale: true\nrestarted, stale: false\n");
}

}  // namespace
}  // namespace libzap::test
