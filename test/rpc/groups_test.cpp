#include <poll.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "test/programs/programs.hpp"
#include "test/rpc/fixture.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

std::ptrdiff_t count_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

Service reporter(const std::function<int()>& report) {
  Service service;
  service.on(kPlusOne, [report](int) { return report(); });
  return service;
}

class PassiveGroup : public Programs {};

INSTANTIATE_TEST_SUITE_P(Every, PassiveGroup, testing::ValuesIn(built_transports()),
                         [](const auto& each) { return each.param; });

TEST_P(PassiveGroup, ItsDescriptorTellsOfRepliesSubmissionsAndDeadlinesAndIsOtherwiseQuiet) {
  const TestServer server(any_port());
  for (const zap_poll mode : {ZAP_POLL_SLEEP, ZAP_POLL_BUSY}) {
    Group group = Group::passive(mode);
    pollfd watched{group.fd(), POLLIN, 0};
    const RpcClient client(server.address(), {group});
    const auto turn_until = [&](const std::function<bool()>& done) {
      while (!done()) {
        ASSERT_EQ(poll(&watched, 1, 60'000), 1);
        group.progress(0ms);
      }
    };
    const auto expect_end = [&](Future<int> call) {
      bool ended = false;
      call.then([&](Future<int>) { ended = true; });
      turn_until([&] { return ended; });
    };
    for (int count = 0; count < 200; ++count) {
      expect_end(client.call(kPlusOne, count, 10min));
    }
    expect_end(client.call(kHeld, 0, 30ms));
    wait_for([&] { return !group.progress(0ms) && poll(&watched, 1, 20) == 0; }, "quiet");
  }
}

TEST(Group, APassiveOneStartsNoThreadAndRunsHandlersInTheWaiter) {
  const auto threads = count_of("/proc/self/task");
  Group group = Group::passive();
  const RpcServer server("sock:127.0.0.1:0", reporter(gettid), {group});
  const RpcClient client(server.address(), {group});
  EXPECT_EQ(client.call(kPlusOne, 0).get(), gettid());
  EXPECT_LE(count_of("/proc/self/task"), threads);

  while (group.progress(0ms)) {
  }
  group.wake();
  EXPECT_TRUE(group.progress());
}

TEST(Group, ABlockingConnectMakesAPassiveGroupsProgress) {
  const libzap::Listener listener("sock:127.0.0.1:0");
  const Group group = Group::passive();
  zap_ep_t ep = nullptr;
  must(zap_group_new_ep(&ep, group.get(), zap_get("sock", nullptr), nullptr));
  const std::string port = listener.address().substr(listener.address().rfind(':') + 1);
  EXPECT_EQ(zap_connect_by_name(ep, "127.0.0.1", port.c_str(), nullptr, 0), ZAP_ERR_OK);
  zap_free(ep);
}

TEST(Group, AnActiveOneSpreadsConnectionsOverItsThreadsAndCpus) {
  const std::string cpu = std::to_string(sched_getcpu());
  const Group group({.cpus = cpu.c_str(), .threads = 3});
  const RpcServer server(
      "sock:127.0.0.1:0", reporter([&] {
        cpu_set_t allowed;
        sched_getaffinity(0, sizeof allowed, &allowed);
        EXPECT_TRUE(CPU_COUNT(&allowed) == 1 && CPU_ISSET(std::stoi(cpu), &allowed));
        EXPECT_TRUE(zap_group_is_current(group.get()));
        return gettid();
      }),
      {group});
  std::vector<RpcClient> clients;
  std::set<int> threads;
  while (clients.size() < 5) {
    threads.insert(clients.emplace_back(server.address()).call(kPlusOne, 0).get());
  }
  EXPECT_EQ(threads.size(), 3U);
  EXPECT_FALSE(zap_group_is_current(group.get()));
}

TEST(Group, ItsThreadsRunOnItsNumaNode) {
  const int node = 0;
  std::string cpus;
  if (!(std::ifstream("/sys/devices/system/node/node0/cpulist") >> cpus)) {
    GTEST_SKIP() << "this kernel shows no NUMA nodes";
  }
  const Group group({.numa_node = &node});
  const RpcServer server("sock:127.0.0.1:0", reporter([] {
                           unsigned here = 99;
                           getcpu(nullptr, &here);
                           return static_cast<int>(here);
                         }),
                         {group});
  EXPECT_EQ(RpcClient(server.address()).call(kPlusOne, 0).get(), node);
}

TEST(Group, ItsQueueDepthBoundsTheRequestsUnderWay) {
  const ScriptListener server;
  const Group group({.queue_depth = 8});
  auto connecting = Endpoint::connect(server.address(), group);
  const Script script = server.accept();
  EXPECT_NE(script.receive_frame(), "");
  script.send(frame(8, be(0, 4)) + frame(3, "KEY!" + be(3, 4) + be(0, 8) + be(64, 4)));
  EXPECT_EQ(script.receive_frame().substr(0, 2), be(10, 2));
  Endpoint endpoint = connecting.get();
  const RemoteMap remote = endpoint.receive().get().map.value_or(RemoteMap(nullptr));
  const Map local = Map::allocate(1);
  for (int count = 0; count < 9; ++count) {
    endpoint.read(remote, 0, local, local.bytes());
  }
  wait_for([&] { return zap_ep_sq_sz(endpoint.get()) == 9; }, "the reads to be taken up");
  zap_abort(endpoint.get());
  EXPECT_EQ(script.receive(9 * 36).size(), 8U * 36);
}

TEST(Group, FreeingItEndsItsEndpointsAndLeavesNothing) {
  const TestServer server("sock:127.0.0.1:0");
  for (const unsigned passive : {0U, 1U}) {
    const auto descriptors = count_of("/proc/self/fd");
    const auto threads = count_of("/proc/self/task");
    {
      auto group = std::make_unique<Group>(zap_group_options{.passive = passive});
      const RpcServer own("sock:127.0.0.1:0", {}, {*group});
      const RpcClient client(server.address(), {*group});
      client.wait_connected();
      auto call = client.call(kHeld, 0, kPatience);
      group.reset();
      EXPECT_TRUE(call.wait_for(0s));
      EXPECT_EQ(failure_of(std::move(call)).outcome(), ZAP_RPC_DISCONNECTED);
    }
    wait_for([&] { return count_of("/proc/self/task") <= threads; }, "its threads to go");
    wait_for([&] { return count_of("/proc/self/fd") <= descriptors; }, "its descriptors to go");
  }
}

TEST(Group, ACallbackMayWaitForAnotherGroupButNotForItsOwn) {
  const TestServer inner("sock:127.0.0.1:0");
  Group own;
  const Group other = Group::passive();
  const RpcClient through_own(inner.address(), {own});
  const RpcClient through_other(inner.address(), {other});
  const RpcServer outer("sock:127.0.0.1:0", reporter([&] {
                          EXPECT_THROW(through_own.call(kPlusOne, 1).get(), Error);
                          EXPECT_EQ(zap_group_free(own.get()), ZAP_ERR_BUSY);
                          return through_other.call(kPlusOne, 1).get();
                        }),
                        {own});
  EXPECT_EQ(RpcClient(outer.address()).call(kPlusOne, 0, kPatience).get(), 2);
  EXPECT_THROW(own.progress(), Error);
  EXPECT_EQ(own.fd(), -1);
}

TEST(Group, BadOptionsAreNamed) {
  const int node = 999;
  for (const auto& [options, cause] : std::vector<std::pair<zap_group_options, std::string>>{
           {{.cpus = "1-"}, "'1-' is not a list of CPUs"},
           {{.cpus = ""}, "not a list of CPUs"},
           {{.cpus = "0,1023"}, "may not use those CPUs"},
           {{.numa_node = &node}, "no NUMA node 999"},
           {{.queue_depth = 7}, "from 8 to 4096"},
           {{.threads = 5000}, "at most 1024"},
           {{.threads = 1, .passive = 1}, "has no threads"}}) {
    EXPECT_THAT([given = options] { const Group group(given); },
                testing::ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(Group, OptionsOfAnotherReleaseWorkUnlessTheyAskForMore) {
  struct Later {
    zap_group_options known{.size = sizeof(Later), .passive = 1};
    std::uint64_t added = 0;
  } later;
  zap_group_t group = nullptr;
  must(zap_group_new(&group, &later.known));
  EXPECT_TRUE(zap_group_is_passive(group));
  must(zap_group_free(group));
  later.added = 1;
  EXPECT_EQ(zap_group_new(&group, &later.known), ZAP_ERR_NOT_SUPPORTED);
  later.known.size = offsetof(zap_group_options, passive);
  must(zap_group_new(&group, &later.known));
  EXPECT_FALSE(zap_group_is_passive(group));
  must(zap_group_free(group));
}

}  // namespace
}  // namespace libzap::test
