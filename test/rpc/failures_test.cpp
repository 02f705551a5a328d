// Ten thousand calls that go wrong in one way each end once, and leave nothing behind.
#include <malloc.h>

#include <csignal>
#include <thread>

#include "test/programs/programs.hpp"
#include "test/rpc/fixture.hpp"

extern "C" [[gnu::weak]] std::size_t
__sanitizer_get_current_allocated_bytes();  // NOLINT(bugprone-reserved-identifier)

namespace libzap::test {
namespace {

constexpr std::size_t kCalls = 10'000;
constexpr std::size_t kWindow = 250;

std::size_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  return mallinfo2().uordblks + mallinfo2().hblkhd;
}

// Makes the calls, a window at a time, and expects each to end once and in that way.
class Barrage {
 public:
  Barrage(zap_rpc_outcome outcome, std::int32_t code) : outcome_(outcome), code_(code) {}

  void fire(const RpcClient& client, std::uint32_t method, int timeout_ms, std::size_t count,
            int argument = 0, const std::function<void()>& after_each_window = nullptr) {
    for (const std::size_t end = made_ + count; made_ < end;) {
      for (std::size_t index = 0; index < kWindow; ++index) {
        zap_rpc_call_t call = nullptr;
        must(zap_rpc_call(&call, client.get(), method, &argument, sizeof argument, timeout_ms));
        Record& record = records_.at(made_++);
        record.barrage = this;
        if (const zap_rpc_result* result = nullptr; !zap_rpc_then(call, on_end, &record)) {
          must(zap_rpc_wait(call, 0, &result));
          on_end(call, result, &record);
        }
        zap_rpc_call_free(call);
      }
      if (after_each_window) {
        after_each_window();
      }
      wait_for([&] { return ended_ == made_; }, "a window of calls");
    }
  }

  // The first windows fill the pools. What a leak of 32 bytes a call would add is then too much.
  void run(const std::function<void(std::size_t count)>& fire_some) {
    fire_some(4 * kWindow);
    const std::size_t level = heap_in_use();
    fire_some(kCalls);
    wait_for([&] { return heap_in_use() < level + 32 * kCalls; }, "the memory to return");
    EXPECT_EQ(std::ranges::count_if(records_, [](const Record& each) { return each.ends == 1; }),
              std::ssize(records_));
    EXPECT_EQ(otherwise_, 0U);
  }

 private:
  struct Record {
    Barrage* barrage = nullptr;
    std::atomic<int> ends = 0;
  };

  static void on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* result, void* context) {
    Record& record = *static_cast<Record*>(context);
    Barrage& self = *record.barrage;
    self.otherwise_ +=
        result->outcome != self.outcome_ || result->code != self.code_ || *result->error == 0 ? 1
                                                                                              : 0;
    ++record.ends;
    ++self.ended_;
  }

  zap_rpc_outcome outcome_;
  std::int32_t code_;
  std::vector<Record> records_{kCalls + 4 * kWindow};
  std::size_t made_ = 0;
  std::atomic<std::size_t> ended_ = 0;
  std::atomic<std::size_t> otherwise_ = 0;
};

// The echo of zapctl bench.
constexpr Method<int, int> kBenchEcho{1};

class Failures : public testing::TestWithParam<std::string> {
 protected:
  static std::string any_port() { return GetParam() + ":127.0.0.1:0"; }
};

INSTANTIATE_TEST_SUITE_P(Every, Failures, testing::Values("sock", "shm"),
                         [](const auto& each) { return each.param; });

TEST_P(Failures, ASlowerHandler) {
  Service service;
  service.on(kPlusOne, [](int ms) {
    std::this_thread::sleep_for(ms * 1ms);
    return ms + 1;
  });
  const RpcServer server(any_port(), std::move(service));
  const RpcClient client(server.address());
  client.wait_connected();
  Barrage barrage(ZAP_RPC_TIMED_OUT, 0);
  barrage.run([&](std::size_t count) { barrage.fire(client, kPlusOne.number, 1, count, 2); });
  EXPECT_EQ(client.call(kPlusOne, 1, kPatience).get(), 2);
}

TEST_P(Failures, AStoppedServer) {
  Process server({"zapctl", "bench", "--listen", "--open", "-x", any_port()});
  const RpcClient client(server.await("listening on "));
  EXPECT_EQ(client.call(kBenchEcho, 1, kPatience).get(), 1);
  server.pause();
  Barrage barrage(ZAP_RPC_TIMED_OUT, 0);
  barrage.run([&](std::size_t count) { barrage.fire(client, kBenchEcho.number, 1, count); });
  server.signal(SIGCONT);
  EXPECT_EQ(client.call(kBenchEcho, 2, kPatience).get(), 2);
}

// A connection has only one end, so each window of calls gets a server of its own.
TEST_P(Failures, AKilledServer) {
  const std::string address = Listener(any_port()).address();
  Barrage barrage(ZAP_RPC_DISCONNECTED, 0);
  barrage.run([&](std::size_t count) {
    for (; count > 0; count -= kWindow) {
      Process server({"zapctl", "bench", "--listen", "--open", "-x", address});
      const RpcClient client(server.await("listening on "));
      ASSERT_EQ(client.call(kBenchEcho, 1, kPatience).get(), 1);
      server.pause();
      barrage.fire(client, kBenchEcho.number, 600'000, kWindow, 0, [&] { server.signal(SIGKILL); });
    }
  });
}

TEST_P(Failures, AnUnknownMethodAndAHandlerThatThrows) {
  const TestServer server(any_port());
  const RpcClient client(server.address());
  for (const std::int32_t code : {ZAP_RPC_NO_METHOD, ZAP_RPC_THREW}) {
    Barrage barrage(ZAP_RPC_FAILED, code);
    barrage.run([&](std::size_t count) {
      barrage.fire(client, code == ZAP_RPC_THREW ? kThrows.number : 77, 600'000, count);
    });
    EXPECT_EQ(client.call(kPlusOne, 1, kPatience).get(), 2);
  }
}

TEST(Rpc, ASteadyStreamOfCallsAllocatesNothing) {
  for (const char* address : {"sock:127.0.0.1:0", "shm:localhost:0"}) {
    EXPECT_EQ(expect_success({"test/rpc/programs/count-allocations", address}),
              "active 0\npassive 0\n");
  }
}

}  // namespace
}  // namespace libzap::test
