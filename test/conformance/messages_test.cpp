#include <thread>

#include "support/bytes.hpp"
#include "test/conformance/suite.hpp"

namespace libzap::test {
namespace {

TEST_P(Conformance, MessagesOfEverySizeKeepTheirOrderAndBoundaries) {
  const Pair pair(listener());
  pair.passive->on_event([](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      EXPECT_EQ(address_of(event.data) % 8, 0U);
      std::fill_n(event.data, event.data_len, 0);  // LDMS swaps bytes in place
    }
  });
  std::vector<std::size_t> sizes{max_message(), max_message() - 1};
  for (std::size_t size = 0; size < max_message(); size += 1 + size / 8) {
    sizes.push_back(size);
  }
  for (const std::size_t size : sizes) {
    must(pair.active->send(noise(size, size)));
  }
  for (const std::size_t size : sizes) {
    ASSERT_TRUE(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data == noise(size, size)) << size;
  }
}

TEST_P(Conformance, AMessageOverTheLimitIsRefusedAndNeverCompletes) {
  const Memory memory(max_message() + 1);
  const Pair pair(listener());
  zap_ep_t ep = pair.active->ep();
  EXPECT_EQ(zap_send(ep, memory.data(), memory.size()), ZAP_ERR_LOCAL_LEN);
  EXPECT_THAT(zap_last_error(), HasSubstr(std::to_string(max_message())));
  EXPECT_EQ(zap_send_mapped(ep, memory.map(), memory.data(), memory.size(), ep), ZAP_ERR_LOCAL_LEN);
  EXPECT_EQ(zap_share(ep, memory.map(), memory.data(), memory.size()), ZAP_ERR_NO_SPACE);
  EXPECT_EQ(zap_send(ep, nullptr, 1), ZAP_ERR_PARAMETER);
  must(pair.active->send("fits", numbered(1)));
  EXPECT_EQ(pair.active->next().context, numbered(1));
}

TEST_P(Conformance, EachKindOfSendHasItsCompletionAndAShareHasNone) {
  const Memory memory(noise(max_message()));
  const Pair pair(listener());
  zap_ep_t ep = pair.active->ep();
  must(zap_send(ep, memory.data(), 3));
  must(zap_share(ep, memory.map(), memory.data(), memory.size()));
  must(zap_send_mapped(ep, memory.map(), memory.data(), memory.size(), numbered(1)));
  must(zap_send2(ep, memory.data(), 5, numbered(2)));
  EXPECT_EQ(zap_send_mapped(ep, memory.map(), memory.data() + 2, memory.size() - 1, nullptr),
            ZAP_ERR_LOCAL_LEN);

  EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).context, nullptr);
  EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_MAPPED_COMPLETE).context, numbered(1));
  EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).context, numbered(2));
  EXPECT_EQ(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data.size(), 3U);
  EXPECT_TRUE(pair.passive->next(ZAP_EVENT_RENDEZVOUS).data == memory.view());
  EXPECT_TRUE(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data == memory.view());
  EXPECT_EQ(pair.passive->next(ZAP_EVENT_RECV_COMPLETE).data.size(), 5U);
}

TEST_P(Conformance, OneCallbackCanIssueThousandsOfOperations) {
  constexpr std::size_t kCount = 10'000;
  const Memory theirs(noise(8));
  const Memory ours(8);
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  pair.active->on_event([&](zap_ep_t ep, const zap_event& event) {
    for (std::size_t index = 0; event.type == ZAP_EVENT_RECV_COMPLETE && index < kCount; ++index) {
      ASSERT_EQ(index % 10 == 0 ? zap_send2(ep, &index, sizeof index, numbered(index))
                                : remote.read(ours, 0, numbered(index)),
                ZAP_ERR_OK);
    }
  });
  must(pair.passive->send("go"));
  pair.active->next(ZAP_EVENT_RECV_COMPLETE);
  for (std::size_t index = 0; index < kCount; ++index) {
    const Event event = pair.active->next();
    ASSERT_EQ(event.context, numbered(index));
    ASSERT_EQ(event.status, ZAP_ERR_OK);
  }
  EXPECT_EQ(ours.view(), theirs.view());
  wait_for([&] { return zap_ep_sq_sz(pair.active->ep()) == 0; }, "an empty queue");
}

// Ten times the deepest queue of any transport's device, from each thread.
TEST_P(Conformance, FourThreadsSendingBothWaysLoseAndReorderNothing) {
  constexpr int kEach = 1280;
  const Pair pair(listener());
  std::vector<std::jthread> senders;
  senders.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    senders.emplace_back([&, thread] {
      for (int index = 0; index < kEach; ++index) {
        for (const Peer* peer : {pair.active.get(), pair.passive.get()}) {
          ASSERT_EQ(peer->send(std::to_string(index * 4 + thread)), ZAP_ERR_OK);
        }
      }
    });
  }
  for (Peer* peer : {pair.active.get(), pair.passive.get()}) {
    std::array<int, 4> due{};
    for (int count = 0; count < 4 * kEach; ++count) {
      const int number = std::stoi(peer->skip_to(ZAP_EVENT_RECV_COMPLETE).data);
      ASSERT_EQ(number / 4, due.at(number % 4)++);
    }
  }
}

TEST_P(Conformance, PastTheQueueCapTheConnectionEndsWithFlushAndTheCause) {
  const Setting cap("ZAP_QUEUE_MAX", "10000");
  for (const std::size_t size : {1000, 0}) {
    std::atomic<int> accepted = 0;
    const Pair pair(listener());
    for (int count = 0; count < 100; ++count) {  // what has completed does not count
      must(pair.active->send(noise(size)));
      pair.active->next(ZAP_EVENT_SEND_COMPLETE);
    }
    pair.active->on_event([&](zap_ep_t ep, const zap_event& event) {
      while (event.type == ZAP_EVENT_RECV_COMPLETE && accepted < 1000 &&
             zap_send(ep, noise(size).data(), size) == ZAP_ERR_OK) {
        ++accepted;
      }
    });
    must(pair.passive->send("flood me"));
    pair.active->next(ZAP_EVENT_RECV_COMPLETE);
    EXPECT_THAT(accepted.load(), testing::AllOf(testing::Ge(8), testing::Le(100)));
    for (int count = 0; count < accepted; ++count) {
      EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_FLUSH);
    }
    const Event end = pair.active->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_EQ(end.status, ZAP_ERR_FLUSH);
    EXPECT_THAT(end.error, HasSubstr("ZAP_QUEUE_MAX"));
  }
}

TEST_P(Conformance, AThreadSleepsWhenIdleUnlessItIsBusyPolling) {
  const Pair pair(listener());
  must(pair.active->send("work"));
  pair.active->next(ZAP_EVENT_SEND_COMPLETE);
  const auto stats = [&] {
    const std::unique_ptr<zap_thrstat_result, void (*)(zap_thrstat_result*)> all(
        zap_thrstat_get_result(1), zap_thrstat_free_result);
    return std::ranges::find(std::span(&all->entries[0], all->count),
                             zap_ep_thread_id_get(pair.active->ep()),
                             [](const auto& entry) { return entry.res.tid; })
        ->res;
  };
  if (GetParam().poll != "busy") {
    wait_for([&] { return stats().waiting == 1; }, "the thread to sleep");
    return;
  }
  const std::uint64_t slept = stats().idle_tot;
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(stats().waiting, 0);
  EXPECT_EQ(stats().idle_tot, slept);
}

}  // namespace
}  // namespace libzap::test
