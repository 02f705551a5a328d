// The software devices, masked as each adapter that has been studied.
#include "test/harness/adapters.hpp"

#include <future>

#include "test/programs/programs.hpp"
#include "test/rdma/script.hpp"

namespace libzap::test {

// NOLINTNEXTLINE(misc-use-internal-linkage): GoogleTest looks for it beside the type
std::ostream& operator<<(std::ostream& out, const Adapter& adapter) {
  return out << (adapter.iwarp ? "iwarp_" : "rdma_") << adapter.name;
}

namespace {

class Adapters : public RdmaTest, public testing::WithParamInterface<Adapter> {
 protected:
  void SetUp() override {
    if (host_for("rdma").empty() || on_iwarp() != GetParam().iwarp) {
      GTEST_SKIP() << (GetParam().iwarp ? kNoIwarp : kNoRdma);
    }
  }
};

TEST_P(Adapters, TheMainJobAndTheThoroughDoctorPass) {
  const Setting mask("LD_PRELOAD", build_folder() + "/test/plugins/.libs/adapter_mask.so");
  const Setting adapter("ZAP_TEST_ADAPTER", std::string(GetParam().name));
  const Setting timeout("ZAP_PEER_TIMEOUT", "4s");
  Process server({"zapd", "-x", "sock:*:0", "-x", "rdma:*:0"});
  const std::string sock = "sock:127.0.0.1:" + server.await("listening on sock:*:");
  const std::string rdma = "rdma:" + host_for("rdma") + ":" + server.await("listening on rdma:*:");
  expect_success({"zapd", "-m", "writer", "-x", rdma});
  expect_success({"zapd", "-m", "reader", "-x", sock});
  EXPECT_THAT(expect_success({"zapctl", "doctor", "--thorough", "-x", rdma}),
              HasSubstr("6 s of silence"));
  EXPECT_THAT(server.err(), testing::Not(HasSubstr(" ended: ")));
}

TEST_P(Adapters, ItTakesSmallAndEmptyTransfersWithAMessageBehind) {
  const DeviceMask mask(GetParam().limits);
  const Memory target(64);
  const Memory small(noise(8));
  const Memory empty(0);
  const Pair pair(listener());
  const Remote remote = share(pair, target);
  const Remote nothing = share(pair, empty);
  const std::vector<std::function<zap_err_t()>> transfers{[&] { return remote.write(small); },
                                                          [&] { return remote.write(empty); },
                                                          [&] { return nothing.read(empty); }};
  for (const auto& transfer : transfers) {
    pair.active->on_event([&](zap_ep_t, const zap_event& event) {
      if (event.type == ZAP_EVENT_RECV_COMPLETE) {
        EXPECT_EQ(transfer(), ZAP_ERR_OK);
        EXPECT_EQ(pair.active->send("twelve bytes"), ZAP_ERR_OK);
      }
    });
    must(pair.passive->send("go"));
    pair.active->next(ZAP_EVENT_RECV_COMPLETE);
    EXPECT_EQ(pair.active->next().status, ZAP_ERR_OK);
    EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_OK);
  }
  EXPECT_EQ(target.view().substr(0, 8), small.view());
}

TEST_P(Adapters, ACloseIsNoErrorThoughTheLastMessageIsTakenOnlyAfterIt) {
  const DeviceMask mask(GetParam().limits);
  const Pair pair(listener());
  std::promise<void> closed;
  std::promise<void> busy;
  pair.active->on_event([&, first = std::make_shared<bool>(true)](zap_ep_t, const zap_event&) {
    if (std::exchange(*first, false)) {
      busy.set_value();
      closed.get_future().wait();
    }
  });
  must(pair.passive->send("first"));
  busy.get_future().wait();
  must(pair.passive->send("last words"));
  must(zap_close(pair.passive->ep()));
  closed.set_value();
  pair.active->next(ZAP_EVENT_RECV_COMPLETE);
  EXPECT_EQ(pair.active->next(ZAP_EVENT_RECV_COMPLETE).data, "last words");
  EXPECT_EQ(pair.active->next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_OK);
}

INSTANTIATE_TEST_SUITE_P(Every, Adapters, testing::ValuesIn(kAdapters),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace libzap::test
