#include <gmock/gmock.h>

#include <atomic>
#include <span>
#include <thread>

#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;

class Snapshot {
 public:
  explicit Snapshot(std::uint64_t seconds) : result_(zap_thrstat_get_result(seconds)) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() { zap_thrstat_free_result(result_); }

  [[nodiscard]] std::span<zap_thrstat_result_entry> entries() const {
    return {&result_->entries[0], static_cast<std::size_t>(result_->count)};
  }

  [[nodiscard]] zap_thrstat_result_entry of(zap_ep_t ep) const {
    for (const auto& entry : entries()) {
      if (entry.res.tid == zap_ep_thread_id_get(ep)) {
        return entry;
      }
    }
    throw std::runtime_error("its thread has no entry");
  }

 private:
  zap_thrstat_result* result_;
};

timespec now() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time;
}

class ThreadStats : public testing::Test {
 protected:
  ThreadStats() { EXPECT_EQ(zap_term(zap_get("sock", nullptr), 0), 0); }

  Listener listener{"sock:127.0.0.1:0"};
};

TEST_F(ThreadStats, EachThreadHasAnEntryWithItsNamePoolAndEndpoints) {
  const Pair pair(listener);
  const Snapshot snapshot(3);
  const auto entry = snapshot.of(pair.active->ep());
  EXPECT_STREQ(entry.res.name, "zap_sock_io");
  EXPECT_EQ(entry.res.thread_id, zap_ep_thread(pair.active->ep()));
  EXPECT_EQ(entry.pool_idx, 0);
  EXPECT_EQ(entry.n_eps, 1U);
  EXPECT_EQ(snapshot.of(listener.ep()).pool_idx, -1);
  EXPECT_EQ(snapshot.entries().front().res.tid, zap_ep_thread_id_get(pair.passive->ep()));
}

TEST_F(ThreadStats, TheContextSlotIsTheThreadsAndKeepsItsFirstValue) {
  static std::atomic<int> resets;
  const auto on_reset = [](void* context, timespec*) {
    ++*static_cast<std::atomic<int>*>(context);
  };
  const Peer threadless("sock");
  EXPECT_EQ(zap_thrstat_ctxt_set(threadless.ep(), &resets, on_reset), EBUSY);
  errno = 0;
  EXPECT_EQ(zap_thrstat_ctxt_get(threadless.ep()), nullptr);
  EXPECT_EQ(errno, EBUSY);
  EXPECT_EQ(zap_ep_thrstat_wait_end(threadless.ep()), nullptr);

  const Pair pair(listener);
  EXPECT_EQ(zap_thrstat_ctxt_set(pair.active->ep(), &resets, on_reset), 0);
  EXPECT_EQ(zap_thrstat_ctxt_set(pair.active->ep(), &listener, nullptr), EBUSY);
  EXPECT_EQ(zap_thrstat_ctxt_get(pair.passive->ep()), nullptr);
  const int before = resets;
  timespec time = now();
  zap_thrstat_reset_all(&time);
  EXPECT_EQ(resets, before + 1);
  EXPECT_EQ(Snapshot(0).of(pair.active->ep()).res.app_ctxt, &resets);

  pair.active->on_event([](zap_ep_t ep, const zap_event&) {
    EXPECT_EQ(zap_thrstat_ctxt_get(ep), &resets);
    EXPECT_GT(zap_ep_thrstat_wait_end(ep)->tv_sec, 0);
  });
  zap_close(pair.passive->ep());
  pair.active->next(ZAP_EVENT_DISCONNECTED);
}

TEST_F(ThreadStats, AListenerHasASlotForItsRequests) {
  static int record;
  listener.on_request([&](zap_ep_t, const zap_event&) {
    if (zap_thrstat_ctxt_get(listener.ep()) == nullptr) {
      EXPECT_EQ(zap_thrstat_ctxt_set(listener.ep(), &record, nullptr), 0);
    }
  });
  const Pair pair(listener);
  EXPECT_EQ(zap_thrstat_ctxt_get(listener.ep()), &record);
}

TEST_F(ThreadStats, TimeInCallbacksIsBusyAndTheWindowIsEmptyUntilItIsFull) {
  const Pair pair(listener);
  zap_ep_t ep = pair.active->ep();
  wait_for([&] { return Snapshot(1).of(ep).res.interval_us > 0; }, "a second of history");
  pair.active->on_event([](zap_ep_t, const zap_event&) { std::this_thread::sleep_for(100ms); });
  must(pair.passive->send("work"));
  pair.active->next();
  wait_for([&] { return Snapshot(1).of(ep).res.waiting == 1; }, "the thread to sleep");
  const ovis_thrstats_result recent = Snapshot(1).of(ep).res;
  EXPECT_GE(recent.active_tot, 100'000U);
  EXPECT_EQ(recent.dur_tot, recent.idle_tot + recent.active_tot);
  EXPECT_NEAR(recent.interval_us, 1e6, 1e4);
  EXPECT_GT(recent.active_us, 0U);
  EXPECT_GT(recent.idle_us, 0U);
  EXPECT_EQ(recent.idle_us + recent.active_us, recent.interval_us);
  EXPECT_EQ(Snapshot(0).of(ep).res.interval_us, 0U);

  timespec time = now();
  zap_thrstat_reset_all(&time);
  EXPECT_LT(Snapshot(1).of(ep).res.active_tot, recent.active_tot);
  EXPECT_EQ(Snapshot(1).of(ep).res.start.tv_nsec, time.tv_nsec);
}

TEST_F(ThreadStats, AnApplicationCanKeepARecordOfItsOwn) {
  const std::size_t before = Snapshot(0).entries().size();
  zap_thrstat_t record = zap_thrstat_new(std::string("mine").c_str());
  EXPECT_STREQ(zap_thrstat_get_name(record), "mine");
  zap_thrstat_wait_start(record);
  std::this_thread::sleep_for(2ms);
  zap_thrstat_wait_end(record);
  EXPECT_STREQ(Snapshot(0).entries().front().res.name, "mine");
  EXPECT_GE(Snapshot(0).entries().front().res.idle_tot, 2000U);
  timespec time = now();
  zap_thrstat_reset(record, &time);
  EXPECT_EQ(Snapshot(0).entries().front().res.idle_tot, 0U);
  zap_thrstat_free(record);
  EXPECT_EQ(Snapshot(0).entries().size(), before);
}

}  // namespace
}  // namespace libzap::test
