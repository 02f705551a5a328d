// The bytes that a plain LDMS peer sees and sends.
#include "support/bytes.hpp"
#include "test/rdma/script.hpp"

namespace libzap::test {
namespace {

using testing::StartsWith;
using RdmaWire = RdmaTest;

TEST_F(RdmaWire, TheActiveSidesHandshakeIsLdmssWithAnOfferInTheBytesItIgnores) {
  RdmaScript script;
  Peer active("rdma");
  must(active.connect(script.listen(), "hi"));
  EXPECT_THAT(script.request(), StartsWith(from_hex("0103 e53f 02 6869")));
  script.accept(from_hex("0000 0004") + native(std::uint32_t{2}) + "ok");
  EXPECT_EQ(active.next(ZAP_EVENT_CONNECTED).data, "ok");
  EXPECT_EQ(active.send(""), ZAP_ERR_NOT_SUPPORTED);
}

TEST_F(RdmaWire, APlainRequestGetsAPlainAnswerAndAnOfferWhatWeKnowOfIt) {
  for (const auto& [offer, answer] :
       std::vector<std::pair<std::string, std::string>>{{"0100", "0000 0004"},
                                                        {"01ff", "0000 0004"},
                                                        {"e581", "e501 0004"},
                                                        {"0100", "0000 0005"}}) {
    RdmaScript script;
    script.connect(listener().port(), from_hex("0103" + offer + "02 6869"));
    const auto request = listener().next();
    EXPECT_EQ(request.data, "hi");
    must(answer.ends_with('4') ? request.peer->accept("ok") : request.peer->reject("ok"));
    EXPECT_THAT(script.answer().data,
                StartsWith(from_hex(answer) + native(std::uint32_t{2}) + "ok"));
  }
}

TEST_F(RdmaWire, TheLinkTypeMakesLdmsSendConnectDataThatFits) {
  sockaddr_storage local{};
  sockaddr_storage remote{};
  socklen_t size = sizeof local;
  auto* destination = reinterpret_cast<sockaddr*>(&local);
  must(zap_get_name(listener().ep(), destination, reinterpret_cast<sockaddr*>(&remote), &size));
  Peer active("rdma");
  const zap_link_type type = zap_ep_link_type(active.ep(), destination, size);
  ASSERT_THAT(type, testing::AnyOf(ZAP_LINK_RDMA_IB, ZAP_LINK_RDMA_IW));
  const std::string data = noise(type == ZAP_LINK_RDMA_IB ? 51 : 64);
  must(active.connect(listener().address(), data));
  EXPECT_EQ(listener().next().data, data);
  EXPECT_EQ(zap_max_msg(zap_get("rdma", nullptr)), 2024U);
}

TEST_F(RdmaWire, APlainPeerIsNeverSentAnAtomicWhateverBitsItSets) {
  ScriptedRdmaPair pair(listener());
  pair.script.send(from_hex("0000 0003 00000007 00000040") + "KEY!" +
                   native(std::uint64_t{0x1000}));
  const Remote remote{pair.peer->ep(), pair.peer->next(ZAP_EVENT_RENDEZVOUS).map};
  EXPECT_EQ(remote.fetch_add(0, 1), ZAP_ERR_NOT_SUPPORTED);
}

TEST_F(RdmaWire, MessagesAndSharesHaveLdmssLayout) {
  const Memory memory("abc", ZAP_ACCESS_READ);
  ScriptedRdmaPair pair(listener());
  pair.script.send(from_hex("0000 0006") + "mapped");
  pair.script.send(from_hex("0000 0002") + noise(2044));
  pair.script.send(from_hex("0000 0003 00000003 00000040") + "KEY!" +
                   native(std::uint64_t{0x1000}) + "note");
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_RECV_COMPLETE).data, "mapped");
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_RECV_COMPLETE).data, noise(2044));
  const Event offered = pair.peer->next(ZAP_EVENT_RENDEZVOUS);
  EXPECT_EQ(offered.data, "note");
  EXPECT_EQ(address_of(zap_map_addr(offered.map.get())), 0x1000U);
  EXPECT_EQ(zap_map_len(offered.map.get()), 64U);

  must(pair.peer->send("abc"));
  EXPECT_EQ(pair.script.receive(), from_hex("0003 0002") + "abc");
  must(zap_share(pair.peer->ep(), memory.map(), "note", 4));
  const std::string share = pair.script.receive();
  EXPECT_EQ(share, from_hex("0000 0003 00000002 00000003") + share.substr(12, 4) +
                       native(address_of(memory.data())) + "note");
}

// The script reposts a buffer only as it reads one, so a message without a credit would be fatal.
TEST_F(RdmaWire, APlainPeersCreditsAreNeverExceeded) {
  ScriptedRdmaPair pair(listener());
  for (int index = 0; index < 40; ++index) {
    must(pair.peer->send(std::to_string(index)));
  }
  for (int index = 0; index < 4; ++index) {
    EXPECT_EQ(pair.peer->next(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_OK);
  }
  wait_for([&] { return zap_ep_sq_sz(pair.peer->ep()) == 36; }, "the rest to wait for credits");
  for (int index = 0; index < 40; ++index) {
    ASSERT_EQ(pair.script.receive(), from_hex("0000 0002") + std::to_string(index));
    if (index % 3 == 2) {
      pair.script.send(from_hex("0003 0001"));
    }
  }
}

TEST_F(RdmaWire, CreditsComeBackUnpromptedButOnlyAboveHalfTheWindow) {
  ScriptedRdmaPair pair(listener());
  for (int round = 0; round < 3; ++round) {
    for (int count = 0; count < 9; ++count) {
      pair.script.send(from_hex("0000 0001"));
      pair.script.send(from_hex("0000 0002") + "x");
    }
    EXPECT_EQ(pair.script.receive(), from_hex("0009 0001"));
  }
}

}  // namespace
}  // namespace libzap::test
