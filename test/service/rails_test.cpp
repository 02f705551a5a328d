// A client that uses several rails at once.
#include "test/service/rails.hpp"

namespace libzap::test {
namespace {

using State = FaultyLink::State;
using testing::Each;
constexpr std::size_t kSize = Railway::kSize;

std::vector<std::uint64_t> striped_bytes(const RegionClient& client) {
  std::vector<std::uint64_t> bytes;
  for (const RailInfo& rail : client.rails()) {
    bytes.push_back(rail.traffic.read_bytes + rail.traffic.written_bytes);
  }
  return bytes;
}

// Repeats `work` until every rail has had a part in it.
void expect_striping(const RegionClient& client, const std::function<void()>& work) {
  const std::vector<std::uint64_t> before = striped_bytes(client);
  const auto has_striped = [&] {
    work();
    return std::ranges::equal(striped_bytes(client), before, std::greater());
  };
  wait_for(has_striped, "each rail to carry a piece");
}

TEST_P(Regions, EveryKindOfTransferIsStripedOverRailsOfDifferentTransports) {
  const Daemon daemon(kOnSock + Words{any_port()},
                      "regions: [{name: raw, size: 8M}, {name: v, size: 8M, versioned: true}]");
  const RegionClient client({daemon.address(0) + "+" + daemon.address(1)}, {.timeout = kPatience});
  const Region raw = client.open("raw");
  Region versioned = client.open("v");
  Value written(kSize);
  Value found(kSize);
  const Map source(written);
  const Map target(found);
  const auto scattered = [](Value& value) {
    std::vector<Range> ranges;
    for (std::size_t row = 0; row < 2048; ++row) {
      const std::size_t at = row * 5 % 2048 * 4096;
      ranges.push_back({at, &value[at], 4096});
    }
    return ranges;
  };
  const std::vector<std::function<void()>> round_trips{[&] {
                                                         raw.write(0, written);
                                                         raw.read(0, found);
                                                       },
                                                       [&] {
                                                         Future<void> write =
                                                             raw.write(0, source, written);
                                                         raw.read(0, target, found).get();
                                                         write.get();
                                                       },
                                                       [&] {
                                                         raw.write(scattered(written));
                                                         raw.read(scattered(found));
                                                       },
                                                       [&] {
                                                         versioned.store(written);
                                                         Value loaded;
                                                         versioned.load(loaded);
                                                         std::ranges::copy(loaded, found.begin());
                                                       }};
  std::uint64_t seed = 0;
  for (const auto& round_trip : round_trips) {
    expect_striping(client, [&] {
      std::ranges::copy(random_value(kSize, ++seed), written.begin());
      round_trip();
      EXPECT_TRUE(found == written) << seed;
    });
  }
}

TEST(Rails, SmallOperationsTakeTheLeadAlone) {
  const Railway railway(2);
  const RegionClient client = railway.connect();
  const Region region = client.open("raw");
  const Value value = random_value(64 * kKiB, 1);
  for (int round = 0; round < 50; ++round) {
    region.write(0, value);
  }
  EXPECT_GT(railway.links[0].carried(), 50 * value.size());
  EXPECT_LT(railway.links[1].carried(), value.size());
  EXPECT_THAT(striped_bytes(client), Each(0));
}

TEST(Rails, SeveralOnOneAddressHaveAThreadEach) {
  const Setting pool("ZAP_IO_MAX", "1");
  const Daemon daemon(kOnSock);
  const std::string& one = daemon.address();
  Process watcher(Words{"zapctl", "bench", "-x", one + "+" + one + "+" + one, "--region", "b",
                        "--size", "8M", "--window", "1", "--seconds", "600"});
  const auto io_threads = [&] {
    const std::filesystem::directory_iterator tasks(fmt::format("/proc/{}/task", watcher.pid()));
    return std::count_if(begin(tasks), end(tasks), [](const auto& task) {
      return slurp(task.path() / "comm") == "zap_sock_io\n";
    });
  };
  wait_for([&] { return io_threads() == 3; }, "three threads");
  const auto are_all_used = [&] {
    const json rails = daemon.ask({"status"})["rails"];
    return rails.size() == 3 &&
           std::ranges::all_of(rails, [](const json& rail) { return rail["share"] > 0; });
  };
  wait_for(are_all_used, "the status to show three rails in use");
  watcher.signal(SIGINT);
  EXPECT_EQ(watcher.wait(), 0);
  EXPECT_THAT(watcher.out(), HasSubstr("the lead rail " + one + " has carried"));
}

TEST(Rails, TheLaterOfTwoOverlappingRangesStillWins) {
  const Railway railway(2);
  const RegionClient client = railway.connect();
  const Region region = client.open("raw");
  Value first = random_value(kSize, 1);
  Value second = random_value(kSize, 2);
  region.write(std::vector<Range>{{0, first.data(), kSize}, {0, second.data(), kSize}});
  EXPECT_THAT(striped_bytes(client), Each(0));
  EXPECT_TRUE(content_of(region) == second);
}

// The flag goes by the lead, which is far faster than the rail that has a part of the data.
TEST(Rails, AFlagNeverOvertakesTheStripedWriteBeforeIt) {
  Railway railway(2);
  const RegionClient client = railway.connect();
  const Region region = client.open("raw");
  const RegionClient observer = railway.daemon.client();
  const Region observed = observer.open("raw");
  railway.links[1].set(State::kSlow);
  Value value(kSize);
  const Map map(value);
  std::uint64_t seed = 0;
  expect_striping(client, [&] {
    std::ranges::copy(random_value(kSize, ++seed), value.begin());
    const auto flag = std::span(value).first(8);
    Future<void> data = region.write(0, map, value);
    Future<void> flagged = region.write(8, map, flag);
    for (Value seen(8); !std::ranges::equal(seen, flag);) {
      observed.read(8, seen);
    }
    const Value content = content_of(observed);
    EXPECT_TRUE(std::equal(content.begin() + 16, content.end(), value.begin() + 16));
    data.get();
    flagged.get();
  });
}

TEST(Rails, TheCallbacksOfAHandleComeOneAtATimeAndInOrder) {
  const Railway railway(2);
  const RegionClient client = railway.connect();
  const Region region = client.open("raw");
  Value value(kSize);
  const Map map(value);
  struct Callbacks {
    std::atomic<int> begun = 0;
    std::atomic<int> ended = 0;
  } callbacks;
  const auto on_done = [](zap_err_t status, void* context) {
    Callbacks& counts = *static_cast<Callbacks*>(context);
    EXPECT_EQ(status, ZAP_ERR_OK);
    EXPECT_EQ(counts.begun++, counts.ended);
    std::this_thread::sleep_for(100ms);
    ++counts.ended;
  };
  for (const std::size_t length : {kSize, 8UL, kSize, 8UL, kSize}) {
    ASSERT_EQ(zap_region_read_async(region.get(), 0, map.get(), value.data(), length, on_done,
                                    &callbacks),
              ZAP_ERR_OK);
  }
  wait_for([&] { return callbacks.ended == 5; }, "the callbacks");
}

// Each test runs with the lead, and with a side rail, in each kind of trouble.
class RailFault : public testing::TestWithParam<std::tuple<std::size_t, State>> {
 protected:
  [[nodiscard]] static std::size_t faulty() { return std::get<0>(GetParam()); }
  FaultyLink& link() { return railway_.links[faulty()]; }

  // Starts a write, of which the faulty link keeps a part.
  void write_through_fault(const Region& region, const Value& value) {
    expect_striping(client_, [&] { region.write(0, random_value(kSize, 99)); });
    link().set(State::kSilent);
    const std::jthread cutter([&] {
      wait_for([&] { return link().kept() > 8 * kKiB; }, "a piece on the faulty link");
      link().set(std::get<1>(GetParam()));
    });
    do {
      region.write(0, value);
    } while (link().kept() <= 8 * kKiB);
  }

  void mend() {
    link().set(State::kUp);
    wait_for([&] { return link().kept() == 0; }, "the late bytes to be delivered");
    wait_for([&] { return !client_.list().empty() && are_all_up(client_); }, "the rail's return");
  }

  Railway railway_{3};
  const RegionClient client_ = railway_.connect();
};

INSTANTIATE_TEST_SUITE_P(Every, RailFault,
                         testing::Combine(testing::Values(0, 1),
                                          testing::Values(State::kSilent, State::kCut)),
                         [](const auto& each) {
                           return std::string(std::get<0>(each.param) == 0 ? "lead" : "side") +
                                  (std::get<1>(each.param) == State::kCut ? "_cut" : "_silent");
                         });

TEST_P(RailFault, ALateWriteNeverOverwritesANewerOneAndTheRailIsTakenBack) {
  const Region region = client_.open("raw");
  const Value older = random_value(kSize, 1);
  write_through_fault(region, older);
  EXPECT_NE(client_.rails()[faulty()].cause, "");
  EXPECT_TRUE(content_of(region) == older);
  const Value newer = random_value(kSize, 2);
  region.write(0, newer);
  mend();
  expect_striping(client_, [&] { EXPECT_TRUE(content_of(region) == newer); });
}

TEST_P(RailFault, ADraftAndAHoldOutliveTheRail) {
  Region region = client_.open("versioned");
  const Value older = random_value(kSize, 1);
  region.store(older);
  const Region held = region.hold().first;
  Region draft = region.draft();
  const Value newer = random_value(kSize, 2);
  write_through_fault(draft, newer);
  draft.commit(kSize);
  mend();
  EXPECT_TRUE(content_of(held) == older);
  Value found;
  region.load(found);
  EXPECT_TRUE(found == newer);
}

TEST(Rails, SmallOperationsLeaveASilentLead) {
  Railway railway(2);
  const RegionClient client = railway.connect();
  const Region region = client.open("raw");
  railway.links[0].set(State::kSilent);
  write_text(region, 0, "moved");
  EXPECT_EQ(read_text(region, 0, 5), "moved");
  EXPECT_THAT(client.rails()[0].cause, Not(""));
  EXPECT_TRUE(client.rails()[1].is_lead);
}

TEST(Rails, AnAtomicOnASilentLeadSaysWhyItIsInDoubt) {
  Railway railway(2);
  const RegionClient client = railway.connect();
  Region region = client.open("raw");
  railway.links[0].set(State::kSilent);
  expect_error([&] { region.fetch_add(0, 1); }, ZAP_ERR_FLUSH, "while another rail answers");
}

TEST(Rails, AnIdleProducerLeavesASilentLead) {
  Railway railway(2);
  const RegionClient client = railway.connect();
  const Value value = random_value(64, 1);
  const Publication publication = client.publish("published", value, {.every = std::nullopt});
  std::this_thread::sleep_for(1s);  // in which the client falls idle
  railway.links[0].set(State::kSilent);
  wait_for([&] { return client.rails()[1].is_lead; }, "the other rail to lead");
  EXPECT_THAT(client.rails()[0].cause, testing::AnyOf(HasSubstr("while another rail answers"),
                                                      HasSubstr("no answer within 3 s")));
}

TEST(Rails, ACallThatTimesOutOnAllOfThemIsNotTriedAgain) {
  const Railway railway(3);
  const RegionClient client({railway.address}, {.timeout = 2s});
  const Region region = client.open("raw");
  wait_for([&] { return !client.list().empty() && are_all_up(client); }, "the rails to join");
  railway.daemon.process().pause();
  expect_error([&] { read_text(region, 0, 8); }, ZAP_ERR_TIMEOUT, "did not answer within 2 s");
  railway.daemon.process().signal(SIGCONT);
}

TEST(Rails, AMistakeInOneIsToldWhereverItStands) {
  const Daemon daemon(kOnSock);
  FaultyLink silent(daemon.address());
  silent.set(State::kSilent);
  for (const std::string& wrong : {std::string("sok:127.0.0.1:1"), silent.address()}) {
    for (const std::string& address :
         {wrong + "+" + daemon.address(), daemon.address() + "+" + wrong}) {
      Process lister(Words{"zapctl", "ls", "-x", address});
      EXPECT_EQ(lister.wait(), 0) << address;
      EXPECT_THAT(lister.err(), testing::ContainsRegex("a rail is left out: .*" + wrong));
    }
  }
  expect_failure({"zapctl", "ls", "-x", "sock:127.0.0.1:1+sock:127.0.0.1:2"}, 3,
                 "127.0.0.1:1: Connection refused, and cannot connect to sock:127.0.0.1:2");
}

TEST(Rails, NoRailIsCutWhileTheDaemonIsSuspended) {
  const Railway railway(2);
  const RegionClient client = railway.connect();
  Region region = client.open("raw");
  railway.daemon.process().signal(SIGSTOP);
  const std::jthread resumer([&] {
    std::this_thread::sleep_for(2500ms);
    railway.daemon.process().signal(SIGCONT);
  });
  EXPECT_EQ(region.fetch_add(0, 1), 0U);
  EXPECT_TRUE(are_all_up(client));
}

TEST(Rails, AClientStartsWithoutARailThatIsDownAndSaysSo) {
  for (const State state : {State::kSilent, State::kCut}) {
    Railway railway(2);
    railway.links[0].set(state);
    const RegionClient client({railway.address}, {.timeout = kPatience});
    EXPECT_TRUE(client.rails()[1].is_lead);
    railway.links[0].set(State::kUp);
    const Region region = client.open("raw");
    expect_striping(client, [&] { content_of(region); });
  }
  Railway railway(2);
  railway.links[1].set(State::kCut);
  Process doctor(Words{"zapctl", "doctor", "-x", railway.address});
  EXPECT_EQ(doctor.wait(), 1);
  EXPECT_THAT(doctor.out(), testing::ContainsRegex("Fault: .*" + railway.links[1].address()));
}

TEST(Rails, TheDoctorShowsEachRailsShare) {
  const Railway railway(2);
  const json rails =
      json::parse(expect_success({"zapctl", "doctor", "-x", railway.address, "--json"}))["rails"];
  ASSERT_EQ(rails.size(), 2U);
  EXPECT_EQ(rails[1]["rail"], railway.links[1].address());
  EXPECT_GT(rails[1]["read_bytes"], 0);
  EXPECT_NEAR(rails[0]["share"].get<double>() + rails[1]["share"].get<double>(), 1, 0.002);
}

TEST(Rails, MustLeadToOneDaemon) {
  const Daemon one(kOnSock);
  const Daemon other(kOnSock);
  expect_failure({"zapctl", "ls", "-x", one.address() + "+" + other.address()}, 2,
                 other.address() + " leads to another daemon than " + one.address());
}

TEST(Rails, OneThatComesToLeadElsewhereNeverTakesOver) {
  Railway railway(1);
  const Daemon other(kOnSock, "regions: {name: raw, size: 8M}");
  FaultyLink astray(other.address());
  astray.set(State::kCut);
  const RegionClient client({railway.address + "+" + astray.address()}, {.timeout = 2s});
  astray.set(State::kUp);
  const auto is_found_out = [&] {
    return !client.list().empty() &&
           client.rails()[1].cause.find("another daemon") != std::string::npos;
  };
  wait_for(is_found_out, "the rail to be refused");
  railway.links[0].set(State::kCut);
  EXPECT_THROW((void)client.open("raw"), Error);
}

TEST(Rails, MustHaveOneIdentity) {
  const Daemon daemon(kOnShm + kOnSock, "auth: {anonymous: true}");
  expect_failure({"zapctl", "ls", "-x", daemon.address(0) + "+" + daemon.address(1)}, 2,
                 "on this rail and");
}

TEST(Rails, GoOnAfterEachKindOfRestart) {
  Daemon daemon(kOnSock, "state_dir: state\nregions: {name: raw, size: 8M, persist: true}");
  const RegionClient client({daemon.address() + "+" + daemon.address()}, {.timeout = kPatience});
  const Region region = client.open("raw");
  const Value value = random_value(kSize, 1);
  const auto expect_value = [&] { EXPECT_TRUE(content_of(region) == value); };
  region.write(0, value);
  daemon.restart_in_place();
  expect_striping(client, expect_value);
  daemon.restart();
  expect_striping(client, expect_value);
  region.write(0, random_value(kSize, 2));
  daemon.restart(SIGKILL);
  wait_for([&] { return !client.list().empty() && are_all_up(client); }, "the rails to join");
  expect_error([&] { content_of(region); }, ZAP_ERR_FLUSH, "gone back to a checkpoint");
  expect_striping(client, expect_value);
}

TEST(Rails, AMirrorPullsOverThem) {
  const Railway railway(2);
  const Daemon mirror(
      kOnSock,
      fmt::format("collect: {{from: '{}', region: versioned, every: 100ms}}", railway.address));
  const RegionClient writer = railway.daemon.client();
  const RegionClient reader = mirror.client();
  std::uint64_t seed = 0;
  const auto has_used_both = [&] {
    const Value value = random_value(kSize, ++seed);
    writer.open("versioned").store(value);
    await_state(reader, "versioned", {reinterpret_cast<const char*>(value.data()), value.size()});
    return std::ranges::all_of(railway.links, [](auto& link) { return link.carried() > kMiB; });
  };
  wait_for(has_used_both, "both links to carry a value");
}

TEST(Rails, OnlyAClientOfRegionsTakesThem) {
  const std::string rails = "sock:127.0.0.1:1+sock:127.0.0.1:1";
  expect_failure({"zapd", "-x", rails}, 2, "only a client of regions can use several rails");
  expect_failure({"zapd", "-m", "reader", "-x", rails}, 2, "only a client of regions");
  expect_failure({"zapctl", "bench", "-x", rails}, 2, "add --region");
}

TEST(Rails, AMalformedListIsExplained) {
  std::string many = "sock:a:1";
  for (int more = 0; more < 16; ++more) {
    many += "+sock:a:1";
  }
  for (const auto& [address, cause] : std::vector<std::pair<std::string, std::string>>{
           {"sock:10.0.0.1:1+10.0.0.2:1", "each rail needs its transport"},
           {"sock:a:1+b:1", "write it as TRANSPORT:HOST:PORT"},
           {"sock:a:1+", "a + goes between two addresses"},
           {"+sock:a:1", "write it as TRANSPORT:HOST:PORT"},
           {many, "it has 17 rails, and the limit is 16"}}) {
    expect_failure({"zapctl", "ls", "-x", address}, 2, cause);
  }
}

TEST(Rails, APlusInAPathStartsNone) {
  const Folder folder;
  const Daemon daemon({"shm:" + folder.path() + "/c++ 2027+01:00"});
  EXPECT_EQ(daemon.client().rails().size(), 1U);
}

}  // namespace
}  // namespace libzap::test
