// Where iWARP differs from InfiniBand and RoCE.
#include "test/harness/device_mask.hpp"
#include "test/rdma/script.hpp"

namespace libzap::test {
namespace {

class Iwarp : public RdmaTest {
 protected:
  void SetUp() override {
    if (!on_iwarp()) {
      GTEST_SKIP() << kNoIwarp;
    }
  }
};

TEST_F(Iwarp, AReadsTargetIsWritableButNotThroughASharedKey) {
  const DeviceMask mask({});
  const Memory target(8, ZAP_ACCESS_READ);
  const Memory source(noise(8));
  const Pair pair(listener());
  must(share(pair, source).read(target));
  EXPECT_NE(DeviceMask::last_registration_flags & IBV_ACCESS_REMOTE_WRITE, 0U);
  EXPECT_EQ(pair.active->next().status, ZAP_ERR_OK);
  must(zap_share(pair.active->ep(), target.map(), nullptr, 0));
  EXPECT_EQ(DeviceMask::last_registration_flags, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  pair.passive->next(ZAP_EVENT_RENDEZVOUS);

  sockaddr_in anywhere{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_EQ(
      zap_ep_link_type(pair.active->ep(), reinterpret_cast<sockaddr*>(&anywhere), sizeof anywhere),
      ZAP_LINK_RDMA_IW);
}

TEST_F(Iwarp, AnOrderlyCloseIsNoError) {
  const Pair pair(listener());
  must(pair.passive->send("last words"));
  must(zap_close(pair.passive->ep()));
  EXPECT_EQ(pair.active->next(ZAP_EVENT_RECV_COMPLETE).data, "last words");
  EXPECT_EQ(pair.active->next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_OK);
}

TEST_F(Iwarp, TheActiveSideSendsFirst) {
  const DeviceMask mask({.queue_depth = 6});  // so that no credits are owed
  RdmaScript caller;
  caller.connect(listener().port(), from_hex("0103 e501 00"));
  const auto passive = listener().next().peer;
  must(passive->accept());
  caller.answer();
  passive->next(ZAP_EVENT_CONNECTED);
  must(passive->send("second"));
  wait_for([&] { return zap_ep_sq_sz(passive->ep()) == 1; }, "the message to be taken up");
  EXPECT_EQ(DeviceMask::requests, 0);
  caller.send(from_hex("0000 0001"));
  EXPECT_EQ(caller.receive(), from_hex("0000 0002") + "second");

  RdmaScript callee;
  Peer active("rdma");
  must(active.connect(callee.listen()));
  callee.request();
  callee.accept(from_hex("e501 0004 00000000"));
  EXPECT_EQ(callee.receive(), from_hex("0000 0001"));
}

// Soft-iWARP completes a write or a message as soon as it has left, even ahead of a read.
TEST_F(Iwarp, AReadCompletesOnlyWithItsDataThoughAMessageFollowsIt) {
  const Memory source(noise(60'000));
  const Memory target(source.size());
  const Pair pair(listener());
  const Remote remote = share(pair, source);
  pair.active->on_event([&](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      EXPECT_EQ(remote.read(target), ZAP_ERR_OK);
      EXPECT_EQ(pair.active->send("after"), ZAP_ERR_OK);
    } else if (event.type == ZAP_EVENT_READ_COMPLETE) {
      EXPECT_TRUE(target.view() == source.view());
      std::ranges::fill_n(target.data(), static_cast<std::ptrdiff_t>(target.size()), 0);
    }
  });
  for (int round = 0; round < 20; ++round) {
    must(pair.passive->send("go"));
    EXPECT_EQ(pair.active->skip_to(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_OK);
  }
}

TEST_F(Iwarp, ARefusedWriteDoesNotSucceedAndTheEndSaysWhatItMayBe) {
  Memory target(64);
  const Memory source(noise(64));
  const Pair pair(listener());
  const Remote remote = share(pair, target);
  target.unmap();
  must(remote.write(source));
  EXPECT_NE(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_THAT(pair.active->next(ZAP_EVENT_DISCONNECTED).error, testing::HasSubstr("refused"));
}

}  // namespace
}  // namespace libzap::test
