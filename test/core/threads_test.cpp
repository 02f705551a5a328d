// The threads, as LDMS expects to find them.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <latch>
#include <set>

#include "test/harness/environment.hpp"
#include "test/harness/memory.hpp"

namespace libzap::test {
namespace {

std::string name_of(pid_t thread) {
  std::string name;
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/comm") >> name;
  return name;
}

class Threads : public testing::Test {
 protected:
  Threads() { EXPECT_EQ(zap_term(zap_get("sock", nullptr), 0), 0); }

  // Its passive side is in `pool`.
  Pair& pair_in(int pool) {
    auto active = std::make_unique<Peer>("sock");
    must(active->connect(listener.address()));
    auto passive = listener.next().peer;
    must(passive->accept("", pool));
    return pairs.emplace_back(std::move(active), std::move(passive));
  }

  Listener listener{"sock:127.0.0.1:0"};
  std::deque<Pair> pairs;
};

TEST_F(Threads, APoolGrowsToItsLimitAndThenBalances) {
  std::multiset<pthread_t> threads;
  for (int count = 0; count < 6; ++count) {
    threads.insert(zap_ep_thread(pair_in(3).passive->ep()));
  }
  for (const pthread_t thread : threads) {
    EXPECT_EQ(threads.count(thread), 3U);  // the tests run with ZAP_IO_MAX=2 and ZAP_POOLS=8
  }
  EXPECT_TRUE(threads.contains(zap_ep_thread(pair_in(3 + 8).passive->ep())));
  EXPECT_FALSE(threads.contains(zap_ep_thread(pair_in(4).passive->ep())));
  EXPECT_FALSE(threads.contains(zap_ep_thread(pair_in(-5).passive->ep())));
  EXPECT_FALSE(threads.contains(zap_ep_thread(listener.ep())));
}

TEST_F(Threads, CallbacksRunOnTheEndpointsNamedThreadWithSignalsBlocked) {
  const Pair& pair = pair_in(0);
  pair.active->on_event([](zap_ep_t ep, const zap_event&) {
    EXPECT_EQ(zap_ep_thread(ep), pthread_self());
    EXPECT_EQ(zap_ep_thread_id_get(ep), gettid());
    EXPECT_EQ(name_of(gettid()), "zap_sock_io");
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_EQ(sigismember(&blocked, SIGTERM), 1);
  });
  must(pair.active->send("x"));
  zap_close(pair.active->ep());
  pair.active->skip_to(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(name_of(zap_ep_thread_id_get(listener.ep())), "zap_sock_io_p");
}

TEST_F(Threads, NoneStartsBeforeItIsNeededAndTermEndsThem) {
  const auto pool_threads = [] {
    return std::ranges::count_if(
        std::filesystem::directory_iterator("/proc/self/task"),
        [](auto& task) { return name_of(std::stoi(task.path().filename())) == "zap_sock_io"; });
  };
  for (int round = 0; round < 2; ++round) {
    wait_for([&] { return pool_threads() == 0; }, "no threads");
    const Peer unconnected("sock");
    EXPECT_EQ(zap_ep_thread(unconnected.ep()), 0U);
    pair_in(0);
    EXPECT_EQ(pool_threads(), 2);
    pairs.clear();
    EXPECT_EQ(zap_term(zap_get("sock", nullptr), 60), 0);
  }
}

TEST_F(Threads, TermTimesOutOnACallbackThatDoesNotReturn) {
  std::atomic<int> stage = 0;
  const Pair& pair = pair_in(0);
  pair.active->on_event([&](zap_ep_t, const zap_event&) {
    stage = 1;
    wait_for([&] { return stage == 2; }, "the test");
  });
  zap_close(pair.passive->ep());
  pair.passive->next(ZAP_EVENT_DISCONNECTED);
  wait_for([&] { return stage == 1; }, "the callback");
  EXPECT_EQ(zap_term(zap_get("sock", nullptr), 1), ETIMEDOUT);
  stage = 2;
  EXPECT_EQ(zap_term(zap_get("sock", nullptr), 0), 0);
}

TEST_F(Threads, TwoCallbacksCanBlockInConnectsAtOnce) {
  const std::string closed = std::to_string(Listener("sock:127.0.0.1:0").port());
  std::latch both(2);
  const Pair& pair = pair_in(0);
  for (Peer* peer : {pair.active.get(), pair.passive.get()}) {
    peer->on_event([&](zap_ep_t, const zap_event& event) {
      if (event.type == ZAP_EVENT_DISCONNECTED) {
        zap_ep_t ep = zap_new(zap_get("sock", nullptr), nullptr);
        both.arrive_and_wait();
        EXPECT_EQ(zap_connect_by_name(ep, "127.0.0.1", closed.c_str(), nullptr, 0),
                  ZAP_ERR_CONNECT);
        zap_free(ep);
      }
    });
  }
  zap_abort(pair.active->ep());
  pair.active->next(ZAP_EVENT_DISCONNECTED);
  pair.passive->next(ZAP_EVENT_DISCONNECTED);
}

TEST_F(Threads, AChildMakesItsOwnConnectionsAndLeavesItsParentsAlone) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  const Memory memory(noise(64));
  const Pair& inherited = pair_in(0);
  const std::string port = std::to_string(listener.port());
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatience.count());
    zap_ep_t old = inherited.active->ep();
    const bool inert = zap_send(old, memory.data(), 1) == ZAP_ERR_ENDPOINT;
    zap_close(old);
    zap_free(old);
    zap_ep_t ep = zap_new(zap_get("sock", nullptr), nullptr);
    const bool sent =
        zap_connect_by_name(ep, "127.0.0.1", port.c_str(), nullptr, 0) == ZAP_ERR_OK &&
        zap_send_mapped(ep, memory.map(), memory.data(), 64, nullptr) == ZAP_ERR_OK;
    zap_close(ep);
    zap_unmap(memory.map());
    _exit(inert && sent && zap_term(zap_get("sock", nullptr), 0) == 0 ? 0 : 1);
  }
  const auto from_child = listener.next().peer;
  must(from_child->accept());
  EXPECT_EQ(from_child->skip_to(ZAP_EVENT_RECV_COMPLETE).data, memory.view());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  must(inherited.active->send("the parent's"));
  EXPECT_EQ(inherited.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "the parent's");
}

}  // namespace
}  // namespace libzap::test
