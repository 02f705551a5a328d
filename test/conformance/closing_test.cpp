#include <future>
#include <thread>

#include "test/conformance/suite.hpp"
#include "test/harness/process.hpp"

namespace libzap::test {
namespace {

void expect_closed(Peer& peer) {
  EXPECT_EQ(peer.skip_to(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_OK);
  EXPECT_EQ(zap_ep_closed(peer.ep()), 1);
  EXPECT_EQ(peer.send("late"), ZAP_ERR_NOT_CONNECTED);
  EXPECT_EQ(zap_close(peer.ep()), ZAP_ERR_OK);
  EXPECT_STRNE(zap_ep_peer_addr(peer.ep()), "");
}

TEST_P(Conformance, EitherSideOrBothMayClose) {
  for (const int sides : {1, 2, 3}) {
    const Pair pair(listener());
    const std::jthread other([&] { (sides & 1) != 0 ? zap_close(pair.active->ep()) : ZAP_ERR_OK; });
    if ((sides & 2) != 0) {
      must(zap_close(pair.passive->ep()));
    }
    expect_closed(*pair.active);
    expect_closed(*pair.passive);
  }
}

TEST_P(Conformance, SendsBeforeACloseInACallbackArrive) {
  const Pair pair(listener());
  pair.active->on_event([](zap_ep_t ep, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      for (int count = 0; count < 100; ++count) {
        EXPECT_EQ(zap_send(ep, event.data, event.data_len), ZAP_ERR_OK);
      }
      zap_close(ep);
    }
  });
  must(pair.passive->send("bye"));
  for (int count = 0; count < 100; ++count) {
    ASSERT_EQ(pair.passive->skip_to(ZAP_EVENT_RECV_COMPLETE).data, "bye");
  }
  expect_closed(*pair.passive);
}

TEST_P(Conformance, ACloseSendsWhatIsQueuedWhileTheCallbackWaitsForTheClosersLock) {
  std::mutex lock;
  std::promise<void> blocked;
  Peer active(transport());
  must(active.connect(listener().address()));
  const auto passive = listener().next().peer;
  must(passive->accept("", 1));
  active.next(ZAP_EVENT_CONNECTED);
  active.on_event([&](zap_ep_t, const zap_event& event) {
    if (event.context == numbered(0)) {
      blocked.set_value();
      const std::lock_guard wait(lock);
    }
  });
  const std::lock_guard held(lock);
  must(active.send("first", numbered(0)));
  blocked.get_future().wait();
  for (unsigned index = 0; index < 200; ++index) {
    must(active.send(noise(2000, index)));
  }
  must(zap_close(active.ep()));
  EXPECT_EQ(passive->skip_to(ZAP_EVENT_RECV_COMPLETE).data, "first");
  for (unsigned index = 0; index < 200; ++index) {
    ASSERT_EQ(passive->next(ZAP_EVENT_RECV_COMPLETE).data, noise(2000, index));
  }
  expect_closed(*passive);
}

// The receiver answers each message, so the sender exits with input that it has not read.
TEST_P(Conformance, TenThousandSendsArriveThoughTheSenderClosesAndExitsAtOnce) {
  Process sender(
      {"test/c/send-and-exit", transport(), host(), std::to_string(listener().port()), "10000"});
  const auto passive = listener().next().peer;
  passive->on_event([](zap_ep_t ep, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      zap_send(ep, event.data, 1);
    }
  });
  must(passive->accept());
  for (int index = 0; index < 10'000; ++index) {
    ASSERT_EQ(std::stoi(passive->skip_to(ZAP_EVENT_RECV_COMPLETE).data), index);
  }
  passive->skip_to(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(sender.wait(), 0) << sender.err();
}

TEST_P(Conformance, EachAcceptedOperationCompletesOnceAndInOrderBeforeTheEnd) {
  const Memory theirs(1 << 16);
  const Memory ours(1 << 16);
  for (const bool peer_leaves : {true, false}) {
    const Pair pair(listener());
    const Remote remote = share(pair, theirs);
    std::size_t accepted = 0;
    for (std::size_t index = 0; index < 900; ++index) {
      if (index == 600) {
        zap_abort((peer_leaves ? pair.passive : pair.active)->ep());
      }
      void* context = numbered(accepted);
      const auto transfer = index % 3 == 0 ? &Remote::read : &Remote::write;
      const zap_err_t status = index % 3 == 2 ? pair.active->send("message", context)
                                              : (remote.*transfer)(ours, 0, context);
      ASSERT_THAT(status, testing::AnyOf(ZAP_ERR_OK, ZAP_ERR_NOT_CONNECTED));
      accepted += status == ZAP_ERR_OK ? 1 : 0;
    }
    EXPECT_GE(accepted, 600U);
    for (std::size_t index = 0; index < accepted; ++index) {
      const Event event = pair.active->next();
      ASSERT_EQ(event.context, numbered(index));
      ASSERT_THAT(event.status, testing::AnyOf(ZAP_ERR_OK, ZAP_ERR_FLUSH, ZAP_ERR_RETRY_EXCEEDED));
    }
    pair.active->next(ZAP_EVENT_DISCONNECTED);
  }
}

TEST_P(Conformance, FreeingAnEndpointNeitherDisconnectsItNorStopsItsEvents) {
  Peer active(transport());
  must(active.connect(listener().address()));
  auto passive = listener().next().peer;
  const auto echo_and_close = [](zap_ep_t ep, zap_event_t event) {
    if (event->type == ZAP_EVENT_RECV_COMPLETE) {
      zap_get_ep(ep, "", "", 0);
      zap_put_ep(ep, "", "", 0);
      zap_send(ep, event->data, event->data_len);
      zap_close(ep);
    }
  };
  zap_ep_t ep = passive->release();
  must(zap_accept(ep, echo_and_close, nullptr, 0));
  zap_free(ep);
  active.next(ZAP_EVENT_CONNECTED);
  must(active.send("anyone?"));
  EXPECT_EQ(active.skip_to(ZAP_EVENT_RECV_COMPLETE).data, "anyone?");
  expect_closed(active);
}

TEST_P(Conformance, MapsOfBothKindsOutliveTheirEndpoints) {
  const Memory memory(100);
  std::shared_ptr<struct zap_map> remote;
  {
    const Pair pair(listener());
    remote = share(pair, memory).map;
  }
  EXPECT_EQ(zap_map_addr(remote.get()), memory.data());
  EXPECT_EQ(zap_map_len(remote.get()), 100U);
  std::jthread([&] { remote.reset(); }).join();
  const Pair again(listener());
  EXPECT_EQ(share(again, memory).at(0), memory.data());
}

}  // namespace
}  // namespace libzap::test
