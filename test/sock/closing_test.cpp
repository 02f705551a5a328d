// Closing against a peer that is slow, stalled or gone.
#include <future>
#include <thread>

#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;

// The first request is answered into a reset, and the rest wait behind a message until then.
TEST(SockClosing, WritesThatCanNoLongerBeAnsweredStillComeBeforeTheirMessage) {
  const Memory memory(100'000);
  Listener listener("sock:127.0.0.1:0");
  ScriptedPair pair(listener);
  const std::string key = pair.share(memory);
  std::promise<void> gone;
  pair.peer->on_event([&](zap_ep_t ep, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE && event.data_len == 4) {
      gone.get_future().wait();
      zap_send(ep, event.data, 1);
    }
  });
  std::string frames = frame(2, be(4, 4) + "wait");
  for (std::size_t at = 0; at < memory.size(); at += 1000) {
    frames += write_request(key, memory.data() + at, std::string(1000, 'x'));
  }
  pair.script.send(frames + frame(2, be(5, 4) + "ready"));
  pair.script.reset();
  gone.set_value();
  EXPECT_EQ(pair.peer->skip_to(ZAP_EVENT_RECV_COMPLETE).data, "wait");
  EXPECT_EQ(pair.peer->skip_to(ZAP_EVENT_RECV_COMPLETE).data, "ready");
  EXPECT_EQ(memory.view().find_first_not_of('x'), std::string::npos);
}

TEST(SockClosing, AWriteThatKeepsMovingMayOutlastTheDeadline) {
  const Setting timeout("ZAP_PEER_TIMEOUT", "1s");
  const Memory memory(24 << 20);
  Listener listener("sock:127.0.0.1:0");
  const ScriptedPair pair(listener);
  must(pair.offer(memory.size()).write(memory));
  must(pair.peer->send("after"));
  const std::jthread closer([&] { zap_close(pair.peer->ep()); });
  for (std::size_t left = memory.size(); left > 0; left -= 1 << 18) {
    ASSERT_EQ(pair.script.receive(1 << 18).size(), 1U << 18);
    std::this_thread::sleep_for(20ms);
  }
  EXPECT_THAT(pair.script.receive(1000), testing::EndsWith("after"));
}

TEST(SockClosing, TheCallerDoesNotWaitOutAStalledPeerOnceTheKernelHasItAll) {
  const Setting timeout("ZAP_PEER_TIMEOUT", "10m");
  Listener listener("sock:127.0.0.1:0");
  const ScriptedPair pair(listener);
  must(pair.peer->send(noise(500'000)));
  pair.peer->next(ZAP_EVENT_SEND_COMPLETE);
  auto closing = std::async(std::launch::async, [&] { zap_close(pair.peer->ep()); });
  EXPECT_EQ(closing.wait_for(kPatience), std::future_status::ready);
  EXPECT_TRUE(pair.script.receive_frame().substr(24) == noise(500'000));
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_OK);
}

}  // namespace
}  // namespace libzap::test
