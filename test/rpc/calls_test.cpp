// Calls over each transport, from an active and from a passive group.
#include <thread>

#include "test/programs/programs.hpp"
#include "test/rpc/fixture.hpp"

namespace libzap::test {
namespace {

class Calls : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (host_for(transport()).empty()) {
      GTEST_SKIP() << kNoRdma;
    }
  }

  static const std::string& transport() { return std::get<0>(GetParam()); }
  static std::string any_port() { return transport() + ":" + host_for(transport()) + ":0"; }

  // A passive group sends nothing unless it is waited for.
  void until(const std::function<bool()>& condition) {
    const auto turn_and_look = [&] {
      while (zap_group_is_passive(group.get()) && group.progress(0ms)) {
      }
      return condition();
    };
    wait_for(turn_and_look, "the server");
  }

  Credentials credentials{transport() == "tls"};
  Group group = std::get<1>(GetParam()) == "passive" ? Group::passive() : Group();
};

INSTANTIATE_TEST_SUITE_P(Every, Calls,
                         testing::Combine(testing::ValuesIn(built_transports()),
                                          testing::Values("active", "passive")),
                         [](const auto& each) {
                           return std::get<0>(each.param) + "_" + std::get<1>(each.param);
                         });

TEST_P(Calls, PayloadsOfEverySizeUpToTheLimitArriveWhole) {
  const TestServer server(any_port());
  const RpcClient client(server.address(), {group});
  const std::size_t largest =
      transport() == "rdma" ? 5 << 20 : ZAP_RPC_MAX_PAYLOAD;  // it is emulated
  std::vector<std::size_t> sizes{0, 1, 2008, 2009, 65536, 65537, 2 << 20, largest};
  std::vector<Future<std::string>> echoes;
  echoes.reserve(sizes.size());
  for (const std::size_t size : sizes) {
    echoes.push_back(client.call(kEcho, noise(size, size), kPatience));
  }
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    EXPECT_TRUE(echoes[index].get() == noise(sizes[index], sizes[index])) << sizes[index];
  }
}

TEST_P(Calls, HandlersAnswerLaterFromAnyThreadAndAStreamFollowsTheirOrder) {
  TestServer server(any_port());
  const RpcClient client(server.address(), {group});
  Stream<int> stream(group);
  for (int number = 0; number < 50; ++number) {
    stream.add(client.call(kHeld, number, kPatience), number);
  }
  until([&] { return server.held() == 50; });
  EXPECT_FALSE(stream.next(0ms));
  const std::jthread answerer([&] {
    std::vector<std::pair<int, Reply<int>>> all;
    while (server.held() > 0) {
      all.push_back(server.next_held());
    }
    for (; !all.empty(); all.pop_back()) {
      all.back().second.send(-all.back().first);
    }
  });
  int due = 50;
  while (auto done = stream.next()) {
    EXPECT_EQ(done->tag, --due);
    EXPECT_EQ(done->future.get(), -due);
  }
  EXPECT_EQ(due, 0);
}

TEST_P(Calls, ALateReplyNeverMatchesANewerCall) {
  TestServer server(any_port(), 1);
  const RpcClient client(server.address(), {group, 1});
  for (const bool cancels : {true, false}) {
    auto old = client.call(kHeld, 1, cancels ? kPatience : 1s);
    until([&] { return server.held() == 1; });
    EXPECT_TRUE(!cancels || (old.cancel() && !old.cancel()));
    EXPECT_EQ(failure_of(std::move(old)).outcome(),
              cancels ? ZAP_RPC_CANCELLED : ZAP_RPC_TIMED_OUT);

    auto newer = client.call(kPlusOne, 10, kPatience);
    Reply<int> late = server.next_held().second;
    until([&] { return late.abandoned(); });
    EXPECT_FALSE(newer.wait_for(0s));  // the server's window is still taken
    late.send(999);
    EXPECT_TRUE(newer.wait_for(kPatience));
    EXPECT_FALSE(newer.cancel());
    EXPECT_EQ(newer.get(), 11);
  }
}

TEST_P(Calls, ALargeCallThatIsGivenUpLeavesTheConnectionWorking) {
  const TestServer server(any_port(), 2);
  const RpcClient client(server.address(), {group});
  client.wait_connected();
  for (int round = 0; round < 10; ++round) {
    auto request = client.call(kEcho, noise(200'000), kPatience);
    auto reply = client.call(kNoise, 200'000, kPatience);
    reply.wait_for(round * 1ms);
    request.cancel();
    reply.cancel();
  }
  EXPECT_TRUE(client.call(kEcho, noise(200'000, 2), kPatience).get() == noise(200'000, 2));
}

TEST_P(Calls, TheEndOfAConnectionEndsEachCallWithTheCause) {
  auto server = std::make_unique<TestServer>(any_port(), 1);
  const RpcClient client(server->address(), {group});
  auto sent = client.call(kHeld, 1, kPatience);
  auto waiting = client.call(kHeld, 2, kPatience);
  until([&] { return server->held() == 1; });
  Reply<int> orphan = server->next_held().second;
  const std::jthread stopper([&] { server.reset(); });
  EXPECT_EQ(failure_of(std::move(sent)).outcome(), ZAP_RPC_DISCONNECTED);
  EXPECT_THAT(failure_of(std::move(waiting)).what(), HasSubstr("the peer closed it"));
  EXPECT_THAT(failure_of(client.call(kPlusOne, 1)).what(), HasSubstr("the peer closed it"));
  until([&] { return orphan.abandoned(); });
  orphan.send(1);
}

TEST_P(Calls, SeveralThreadsCallAndWaitAtOnce) {
  const TestServer server(any_port());
  const RpcClient client(server.address(), {group});
  std::array<std::jthread, 4> callers;
  for (int thread = 0; thread < 4; ++thread) {
    callers.at(thread) = std::jthread([&, thread] {
      for (int number = thread; number < 800; number += 4) {
        ASSERT_EQ(client.call(kPlusOne, number, kPatience).get(), number + 1);
      }
    });
  }
}

}  // namespace
}  // namespace libzap::test
