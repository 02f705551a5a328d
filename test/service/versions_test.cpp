// Versioned regions.
#include <fcntl.h>

#include <thread>

#include "support/units.hpp"
#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

// A value is one word over and over, and that word says how long it is.
struct Race {
  static constexpr std::size_t kWords = 32 * kKiB;

  static std::vector<std::uint64_t> value_for(std::uint64_t stamp, bool full) {
    std::vector<std::uint64_t> words(full ? kWords : kWords - stamp % 7 * 4000, stamp);
    return words;
  }

  void write(Region region, std::uint64_t first) const {
    for (std::uint64_t stamp = first; !over; stamp += 2) {
      const auto words = value_for(stamp, !versioned);
      const auto bytes = std::as_bytes(std::span(words));
      versioned ? void(region.store(bytes)) : region.write(0, bytes);
    }
  }

  void read(const Region& region, std::atomic<unsigned>& changes) {
    std::vector<std::byte> bytes(region.size());
    for (std::uint64_t generation = 0, last = 0; !over;) {
      if (versioned) {
        bytes.resize(region.size());
        const std::uint64_t before = std::exchange(generation, region.load(bytes).generation);
        ASSERT_GE(generation, before);
      } else {
        region.read(0, bytes);
      }
      if (!bytes.empty()) {
        const auto stamp = load<std::uint64_t>(bytes_at(bytes.data(), 8), 0);
        const auto whole = value_for(stamp, !versioned);
        torn += bytes.size() != 8 * whole.size() ||
                        std::memcmp(bytes.data(), whole.data(), bytes.size()) != 0
                    ? 1
                    : 0;
        changes += std::exchange(last, stamp) != stamp ? 1 : 0;
      }
    }
  }

  // Two writers and four readers, each on a connection of its own, for as long as `watch` takes.
  void run(const Daemon& daemon, const std::function<void()>& watch) {
    std::list<RegionClient> clients;
    std::list<std::future<void>> racers;
    for (std::size_t index = 0; index < 6; ++index) {
      racers.push_back(std::async(
          std::launch::async, [&, index, &client = clients.emplace_back(daemon.client())] {
            index < 4 ? read(client.open("r"), progress.at(index)) : write(client.open("r"), index);
          }));
    }
    EXPECT_NO_THROW(watch());
    over = true;
    for (auto& racer : racers) {
      racer.get();
    }
  }

  bool versioned;
  std::atomic<bool> over = false;
  std::atomic<unsigned> torn = 0;
  std::array<std::atomic<unsigned>, 4> progress{};
};

TEST_P(Regions, RacingReadersOfAVersionedRegionAreNeverTornAndAllGetOn) {
  const Daemon daemon({any_port()}, "regions: {name: r, size: 256K, versioned: true}");
  const std::string time = variable("ZAP_TEST_RACE_TIME");
  const auto end = std::chrono::steady_clock::now() + parse_duration(time.empty() ? "1s" : time);
  Race race{true};
  race.run(daemon, [&] {
    do {
      for (const auto& changes : race.progress) {
        wait_for([&, goal = changes + 3] { return changes >= goal; }, "a reader to get on");
      }
    } while (std::chrono::steady_clock::now() < end);
  });
  EXPECT_EQ(race.torn, 0U);
  RecordProperty("generations", std::to_string(daemon.client().stat("r").version.generation));
  RecordProperty("fewest_seen", std::to_string(*std::ranges::min_element(race.progress)));
}

TEST_P(Regions, TheSameRaceTearsARawRegion) {
  const Daemon daemon({any_port()}, "regions: {name: r, size: 256K}");
  Race race{false};
  race.run(daemon, [&] { wait_for([&] { return race.torn > 0; }, "a torn read"); });
}

const std::string kOneVersioned =
    "state_dir: state\nregions: {name: v, size: 4M, versioned: true, persist: true}\n";

// The writer has sent 2 MiB and is waiting for the rest of its input.
std::unique_ptr<Process> stall_a_writer(const Daemon& daemon, Fd& input) {
  const std::string pipe = daemon.path("pipe");
  mkfifo(pipe.c_str(), 0600);
  auto writer = std::make_unique<Process>(daemon.ctl({"write", "v", pipe, "--timeout", "2s"}));
  input = Fd(open(pipe.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string start(2 * kMiB + 100'000, 's');
  EXPECT_EQ(write(input.get(), start.data(), start.size()), start.size());
  return writer;
}

TEST_P(Regions, AWriterThatIsKilledOrStoppedMidwayDamagesAndBlocksNothing) {
  const Daemon daemon({any_port()}, kOneVersioned);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  store_text(region, "first");
  Fd input;
  stall_a_writer(daemon, input)->signal(SIGKILL);
  input = {};
  EXPECT_EQ(load_text(region), "first");
  EXPECT_EQ(store_text(region, "second"), 2U);

  const auto stopped = stall_a_writer(daemon, input);
  stopped->pause();
  EXPECT_EQ(load_text(region), "second");
  const std::string third = noise(3 * kMiB, 3);
  const std::string fourth = noise(3 * kMiB, 4);
  store_text(region, third);
  const auto [held, version] = region.hold();
  store_text(region, fourth);  // so that whichever slot it had is in use again

  stopped->signal(SIGCONT);
  input = {};
  EXPECT_EQ(stopped->wait(), 1);
  EXPECT_THAT(stopped->err(), HasSubstr("was not committed"));
  EXPECT_TRUE(read_text(held, 0, held.size()) == third);
  EXPECT_TRUE(load_text(region) == fourth);
  EXPECT_EQ(region.peek().generation, 4U);
}

TEST(Versions, AStalledWritersOwnMappingReachesNoLaterVersion) {
  const Daemon daemon(kOnShm, kOneVersioned);
  const RegionClient stalled = daemon.client("", 1s);
  Region draft = stalled.open("v").draft();
  const std::span<std::byte> memory = draft.map();
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  for (const char* text : {"one", "two", "three"}) {
    store_text(region, text);
    std::ranges::fill(memory.first(8), std::byte{'x'});
    EXPECT_EQ(load_text(region), text);
  }
  expect_error([&] { draft.commit(8); }, ZAP_ERR_LAPSED, "not committed");
}

TEST(Versions, AWriterKeepsItsTurnForAsLongAsItGetsOn) {
  const Daemon daemon(kOnSock, kOneVersioned);
  const RegionClient slow = daemon.client("", 1s);
  Region draft = slow.open("v").draft();
  const RegionClient client = daemon.client();
  auto waiting = std::async(std::launch::async, [&] {
    Region region = client.open("v");
    return store_text(region, "later");
  });
  for (std::size_t at = 0; at < 40; ++at) {
    write_text(draft, at, "s");
    std::this_thread::sleep_for(50ms);
  }
  EXPECT_EQ(draft.commit(40).generation, 1U);
  EXPECT_EQ(waiting.get(), 2U);
  expect_error([&] { write_text(draft, 0, "x"); }, ZAP_ERR_PARAMETER, "has been committed");
}

TEST(Versions, ConditionalWritersLoseNoUpdate) {
  const Daemon daemon(kOnSock, kOneVersioned);
  const auto count_to_fifty = [&] {
    const RegionClient client = daemon.client();
    Region region = client.open("v");
    for (int done = 0; done < 50;) {
      std::vector<std::byte> tally;
      const std::uint64_t generation = region.load(tally).generation;
      tally.emplace_back();
      try {
        region.store(tally, generation);
        ++done;
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), ZAP_ERR_CONFLICT);
      }
    }
  };
  std::array counters{std::jthread(count_to_fifty), std::jthread(count_to_fifty),
                      std::jthread(count_to_fifty)};
  for (std::jthread& counter : counters) {
    counter.join();
  }
  EXPECT_EQ(daemon.client().stat("v").version.length, 150U);
}

TEST(Versions, HoldsTakeMemoryOnlyWhileWritersPassThemAndWinAtTheLimit) {
  const Daemon daemon(kOnSock, kOneVersioned + "limits: {memory: 13M}");
  const RegionClient client = daemon.client("", 1s);
  Region region = client.open("v");
  const auto used = [&] {
    return json::parse(client.status())["memory"].get<std::size_t>() / kMiB;
  };
  store_text(region, "one");
  const auto [first, one] = region.hold();
  store_text(region, "two");
  EXPECT_EQ(used(), 9U);
  const auto [second, two] = region.hold();
  store_text(region, "three");
  EXPECT_EQ(used(), 13U);
  expect_error([&] { store_text(region, "four"); }, ZAP_ERR_RESOURCE, "memory limit");
  EXPECT_EQ(read_text(first, 0, first.size()) + read_text(second, 0, second.size()), "onetwo");
  first.release();
  store_text(region, "four");
  EXPECT_EQ(read_text(second, 0, 3), "two");
  expect_error([&, &second = second] { read_text(second, 0, 4); }, ZAP_ERR_REMOTE_LEN, "outside");
}

TEST(Versions, AHoldThatLostItsConnectionFailsRatherThanTears) {
  Daemon daemon(kOnSock, kOneVersioned);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  store_text(region, "one");
  const Region held = region.hold().first;
  daemon.stop();
  daemon.start();
  expect_error([&] { read_text(held, 0, 3); }, ZAP_ERR_LAPSED, "taken back");
  EXPECT_EQ(load_text(region), "one");
  EXPECT_EQ(store_text(region, "two"), 2U);

  daemon.stop(SIGKILL);
  daemon.start();
  expect_error([&] { load_text(region); }, ZAP_ERR_FLUSH, "back at generation 1");
  expect_error([&] { region.sync(); }, ZAP_ERR_FLUSH, "may have lost");
  EXPECT_EQ(load_text(region), "one");
}

TEST(Versions, ASecondCommitDoesNotClaimThatTheFirstFailed) {
  const Daemon daemon(kOnSock, kOneVersioned);
  const RegionClient client = daemon.client();
  Region draft = client.open("v").draft();
  draft.commit(0);
  expect_error([&] { draft.commit(0); }, ZAP_ERR_PARAMETER, "already been released or committed");
}

// Nothing drives the group meanwhile, so no release is answered before the last is told.
TEST(Versions, MoreHoldsThanAWindowOfCallsCanBeClosedAtOnce) {
  const Daemon daemon(kOnSock, kOneVersioned);
  const Group group = Group::passive();
  const RegionClient client({daemon.address()}, {.group = group});
  const Region region = client.open("v");
  for (int round = 0; round < 2; ++round) {  // more, together, than a connection may have
    std::vector<Region> holds;
    while (holds.size() < 700) {
      holds.push_back(region.hold().first);
    }
  }
  EXPECT_EQ(client.stat("v").version.generation, 0U);
}

TEST(Versions, AHandleIsToldOfALostGenerationEvenAfterALaterCommit) {
  Daemon daemon(kOnShm, kOneVersioned);
  const RegionClient client = daemon.client();
  const Region watcher = client.open("v");
  Region writer = client.open("v");
  const auto store_anew = [&](const char* text) {
    const RegionClient other = daemon.client();
    Region region = other.open("v");
    return store_text(region, text);
  };
  store_anew("kept");
  writer.sync();
  store_anew("lost");
  EXPECT_EQ(load_text(watcher) + load_text(writer), "lostlost");
  daemon.stop(SIGKILL);
  daemon.start();
  EXPECT_GT(store_anew("other"), 2U);
  expect_error([&] { std::ignore = watcher.watch(2, kPatience); }, ZAP_ERR_FLUSH,
               "lost generation 2");
  expect_error([&] { writer.store({}, 2); }, ZAP_ERR_CONFLICT, ", not 2");
  EXPECT_EQ(load_text(watcher), "other");
}

TEST(Versions, ACheckpointIsAlwaysOneWholeVersion) {
  Daemon daemon(kOnShm, kOneVersioned + "checkpoint_interval: 1ms");
  const auto value_of = [](std::uint64_t generation) {
    return std::string(kMiB + generation % 1000, static_cast<char>(generation));
  };
  for (int round = 0; round < 10; ++round) {
    const RegionClient client = daemon.client();
    Region region = client.open("v");
    const std::uint64_t start = store_text(region, "");
    for (std::uint64_t next = start + 1; next < start + 20; ++next) {
      store_text(region, value_of(next));
      if (next == start + 1) {
        region.sync();
      }
    }
    daemon.stop(SIGKILL);
    daemon.start();
    const RegionClient again = daemon.client();
    const std::uint64_t found = again.stat("v").version.generation;
    EXPECT_GT(found, start);
    EXPECT_TRUE(load_text(again.open("v")) == value_of(found)) << found;
  }
}

TEST(Versions, AWatcherIsToldAfterTheDataAndSkipsToTheNewest) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  client.create("v", 100, {.versioned = true});
  Region region = client.open("v");
  expect_error([&] { std::ignore = region.watch(0, 10ms); }, ZAP_ERR_TIMEOUT, "still 0");
  auto told = std::async(std::launch::async, [&] {
    const RegionClient own = daemon.client();
    const Region watched = own.open("v");
    return watched.watch(0).generation == 1 ? load_text(watched) : "";
  });
  store_text(region, "one");
  EXPECT_EQ(told.get(), "one");
  store_text(region, "two");
  store_text(region, "");
  EXPECT_EQ(region.watch(1).generation, 3U);

  auto ended = std::async(std::launch::async, [&] { return region.watch(3); });
  client.remove("v");
  expect_error([&] { ended.get(); }, ZAP_ERR_REMOTE_MAP, "has been removed");
  expect_error([&] { load_text(region); }, ZAP_ERR_REMOTE_MAP, "has been removed");
  EXPECT_EQ(json::parse(client.status())["memory"], kMiB);
}

TEST(Versions, RightsHoldForSlotsAndARevokedMappingReachesNoVersion) {
  const auto config = [](const std::string& writers) {
    return "auth: {keys: {a: a.key, b: b.key, c: c.key}, admins: a}\n"
           "regions: {name: v, size: 4K, versioned: true, read: c, write: [" +
           writers + "]}";
  };
  Daemon daemon(kOnShm, config("b"));
  const RegionClient admin = daemon.client("a");
  Region region = admin.open("v");
  store_text(region, "one");
  RawClient raw(daemon.address());
  raw.log_in(daemon, "b");
  const auto current = region::decode<region::ClaimReply>(
      raw.call(region::Method::kHold, encode(region::HoldRequest{{"v"}})));
  const auto refused = [&](region::Method method, const std::string& request) {
    expect_error([&] { raw.call(method, request); }, ZAP_ERR_LAPSED, "taken back");
  };
  refused(region::Method::kOpen,
          encode(region::OpenRequest{{"v", 0, current.slot}, kReadWrite, 1}));
  refused(region::Method::kCommit,
          encode(region::CommitRequest{{"v", 0, current.slot, current.token}, 1}));
  EXPECT_NE(RawClient::write(raw.open("v", kReadWrite), Memory("head")), ZAP_ERR_OK);
  expect_failure(daemon.ctl({"write", "v", daemon.put("file", "x")}, "c"), 4, "may not write");

  const RegionClient writer = daemon.client("b");
  const Region draft = writer.open("v").draft();
  const std::span<std::byte> memory = draft.map();
  daemon.reload(config(""), "moving 'v'");
  EXPECT_EQ(load_text(region), "one");
  for (const char* text : {"two", "three"}) {
    store_text(region, text);
    memory[0] = std::byte{'x'};
    EXPECT_EQ(load_text(region), text);
  }
}

TEST(Versions, ZapctlWritesAllOrNothingAndWatches) {
  const Daemon daemon(kOnSock);
  expect_success(daemon.ctl({"create", "v", "--size", "8", "--versioned"}));
  Process watcher(daemon.ctl({"watch", "v", "--count", "1"}));
  expect_failure(daemon.ctl({"read", "v"}), 1, "'v' has no version yet");
  const std::string file = daemon.put("file", "hello");
  EXPECT_EQ(daemon.ask({"write", "v", file, "--if-generation", "0"})["generation"], 1);
  EXPECT_EQ(watcher.wait(), 0);
  EXPECT_EQ(watcher.out(), "generation 1: 5 bytes\n");

  expect_failure(daemon.ctl({"write", "v", file, "--if-generation", "0"}), 1,
                 "generation 1, not 0");
  expect_failure(daemon.ctl({"write", "v", file, "--offset", "4"}), 1, "has room for 4");
  expect_failure(in_shell("echo 123456789 | \"$@\"", daemon.ctl({"write", "v"})), 1,
                 "nothing was written");
  expect_failure(daemon.ctl({"atomic", "v", "--offset", "0", "--add", "1"}), 2, "is versioned");
  expect_failure(daemon.ctl({"watch", "default"}), 1, "not versioned");
  expect_failure(daemon.ctl({"pull", "v"}), 1, "it is not collected");
  EXPECT_EQ(expect_success(daemon.ctl({"read", "v"})), "hello");
  EXPECT_EQ(daemon.ask({"verify", "v", file})["generation"], 1);
  expect_failure(daemon.ctl({"verify", "v", daemon.put("part", "hell")}), 1,
                 "offset 4: the file ends");

  Process example({"docs/examples/follow_value", daemon.address(), "v"});
  wait_for([&] { return example.out() == "generation 1: 5 bytes\n"; }, "the example");
  expect_success(daemon.ctl({"write", "v", daemon.path("part")}));
  wait_for([&] { return example.out().ends_with("generation 2: 4 bytes\n"); }, "the example");
}

}  // namespace
}  // namespace libzap::test
