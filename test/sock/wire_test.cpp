// The bytes that a plain LDMS peer sees and sends.
#include "support/bytes.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

const std::string kTrailer = from_hex("89 7a6170657874 0a 0010 0001 00000003");
const std::string kFirstIds = native(std::uint32_t{1}) + std::string(8, 0);
constexpr std::size_t kFiveGiB = std::size_t{5} << 30;

class SockWire : public testing::Test {
 protected:
  Listener listener{"sock:127.0.0.1:0"};
};

TEST_F(SockWire, TheActiveSidesHandshakeIsLdmssWithAnOfferAfterItsData) {
  const ScriptListener server;
  Peer active("sock");
  must(active.connect(server.address(), "hi"));
  const Script script = server.accept();
  EXPECT_EQ(script.receive_frame(), from_hex("0001 0000 00000036") + kFirstIds +
                                        from_hex("01030100 534f434b45540000 00000002 6869") +
                                        kTrailer);
  script.send(from_hex("0008 0000 0000001a 01000000 0000000000000000 00000002 6f6b"));
  EXPECT_EQ(script.receive_frame(), from_hex("000a 0000 00000018") + kFirstIds + be(0, 4));
  EXPECT_EQ(active.next(ZAP_EVENT_CONNECTED).data, "ok");
}

TEST_F(SockWire, APlainRequestGetsAPlainAnswer) {
  for (const bool welcome : {true, false}) {
    const auto script = Script::connect(listener.address());
    script.send(from_hex(
        "0001 0000 00000026 13000000 0000000000000000 01030100 534f434b45540000 00000002 6869"));
    const auto request = listener.next();
    EXPECT_EQ(request.data, "hi");
    must(welcome ? request.peer->accept("ok") : request.peer->reject("ok"));
    EXPECT_EQ(script.receive_frame(), frame(welcome ? 8 : 9, from_hex("00000002 6f6b"), kFirstIds));
    EXPECT_TRUE(welcome || script.was_dropped());
  }
}

TEST_F(SockWire, AnOfferIsAnsweredWithWhatWeKnowOfItAndAForeignTrailerWithNothing) {
  const std::string later = from_hex("89 7a6170657874 0a 0012 0002 80000003 ffff");
  const std::string too_long = from_hex("89 7a6170657874 0a 0011 0001 00000001");
  for (const std::string& offer : {later, too_long, std::string(16, 'x'), kTrailer.substr(0, 15)}) {
    const auto script = Script::connect(listener.address());
    script.send(frame(1, kPlainConnect.substr(20) + offer));
    const auto request = listener.next();
    EXPECT_EQ(request.data, "");
    must(request.peer->accept());
    EXPECT_EQ(script.receive_frame().substr(24), offer == later ? kTrailer : "");
  }
}

TEST_F(SockWire, MessagesAndSharesHaveLdmssLayout) {
  const Memory memory("abc", ZAP_ACCESS_READ);
  const ScriptedPair pair(listener);
  must(pair.peer->send("abc"));
  must(zap_send_mapped(pair.peer->ep(), memory.map(), memory.data(), 3, nullptr));
  must(zap_share(pair.peer->ep(), memory.map(), "note", 4));
  const std::string message = from_hex("0002 0000 0000001b") + kFirstIds + be(3, 4) + "abc";
  EXPECT_EQ(pair.script.receive_frame(), message);
  EXPECT_EQ(pair.script.receive_frame(), message);
  const std::string share = pair.script.receive_frame();
  const std::string key = share.substr(20, 4);
  EXPECT_NE(key, be(0, 4));
  EXPECT_EQ(share, from_hex("0003 0000 0000002c") + kFirstIds + key + be(2, 4) +
                       be(address_of(memory.data()), 8) + be(3, 4) + "note");
}

TEST_F(SockWire, APlainPeerIsNeverSentAnAtomicAndMayNotSendOne) {
  const Memory memory(8);
  const ScriptedPair pair(listener);
  EXPECT_EQ(pair.offer(64).fetch_add(0, 1), ZAP_ERR_NOT_SUPPORTED);
  EXPECT_THAT(zap_last_error(), testing::HasSubstr("the peer has no atomics"));
  pair.script.send(frame(0x4001, pair.share(memory) + be(address_of(memory.data()), 8) + be(1, 8)));
  EXPECT_TRUE(pair.script.was_dropped());
  EXPECT_EQ(memory.view(), std::string(8, 0));
}

TEST_F(SockWire, AtomicsHaveTheirLayoutAndAreCheckedByTheOwner) {
  const Memory memory(16);
  const auto script = Script::connect(listener.address());
  script.send(frame(1, kPlainConnect.substr(20) + kTrailer));
  const auto peer = listener.next().peer;
  must(peer->accept());
  EXPECT_EQ(script.receive_frame().substr(24), kTrailer);
  script.send(frame(10, be(0, 4)));
  peer->next(ZAP_EVENT_CONNECTED);
  must(zap_share(peer->ep(), memory.map(), nullptr, 0));
  const std::string key = script.receive_frame().substr(20, 4);
  const auto word = [&](std::size_t offset) {
    return key + be(address_of(memory.data()) + offset, 8);
  };
  script.send(frame(0x4001, word(8) + be(5, 8)) + frame(0x4002, word(8) + be(9, 8) + be(5, 8)) +
              frame(0x4001, word(4) + be(1, 8)) + frame(0x4001, word(16) + be(1, 8)));
  EXPECT_EQ(script.receive_frame(), frame(0x4003, be(0, 4) + be(0, 8)));
  EXPECT_EQ(script.receive_frame(), frame(0x4003, be(0, 4) + be(5, 8)));
  EXPECT_EQ(script.receive_frame(),
            frame(0x4003, be(ZAP_ERR_REMOTE_OPERATION, 2) + be(0, 2) + be(0, 8)));
  EXPECT_EQ(script.receive_frame(), frame(0x4003, be(ZAP_ERR_REMOTE_LEN, 2) + be(0, 2) + be(0, 8)));
  EXPECT_EQ(memory.view(), be(0, 8) + native(std::uint64_t{9}));
}

TEST_F(SockWire, RequestsHaveLdmssLayoutAndAcceptItsResponses) {
  const Memory memory("wxyz");
  const ScriptedPair pair(listener);
  const Remote remote = pair.offer(64);
  must(remote.write(memory, 8));
  must(remote.read(memory));
  const std::string write = pair.script.receive_frame();
  const std::string read = pair.script.receive_frame();
  EXPECT_EQ(write, from_hex("0006 0000 00000028") + kFirstIds +
                       from_hex("4b455921 0000000000001008 00000004") + "wxyz");
  EXPECT_EQ(read, from_hex("0004 0000 00000024") + native(std::uint32_t{2}) + std::string(8, 0) +
                      from_hex("4b455921 0000000000001000 00000004"));
  pair.script.send(frame(7, from_hex("0013 beef"), ids_of(write)) +
                   read_response(0, "abcd", ids_of(read)));
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(memory.view(), "abcd");
}

TEST_F(SockWire, ResponsesEchoTheRequestEvenIfItArrivesByteByByte) {
  const Memory memory("........");
  const ScriptedPair pair(listener);
  const std::string key = pair.share(memory);
  for (const char byte : write_request(key, memory.data() + 2, "abc") +
                             read_request(key, memory.data() + 1, 5) +
                             frame(2, be(2, 4) + "hi" + "ignored")) {
    pair.script.send({&byte, 1});
  }
  EXPECT_EQ(pair.script.receive_frame(),
            from_hex("0007 0000 00000018") + "xid!context!" + be(0, 4));
  EXPECT_EQ(pair.script.receive_frame(), from_hex("0005 0000 00000029") + "xid!context!" +
                                             from_hex("0000 0000 0000000000000000 00000005") +
                                             ".abc.");
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_RECV_COMPLETE).data, "hi");
}

TEST_F(SockWire, AMessageIsHandledBeforeTheRequestThatFollowsIt) {
  const Memory memory("-");
  const ScriptedPair pair(listener);
  const std::string key = pair.share(memory);
  pair.peer->on_event([&](zap_ep_t, const zap_event& event) {
    std::copy_n(event.data, event.data_len, memory.data());
  });
  const std::string read = read_request(key, memory.data(), 1);
  pair.script.send(frame(2, be(1, 4) + "a") + read + frame(2, be(1, 4) + "b") + read);
  EXPECT_EQ(pair.script.receive_frame(), read_response(0, "a"));
  EXPECT_EQ(pair.script.receive_frame(), read_response(0, "b"));
}

TEST_F(SockWire, TheLongestMessageThatLdmsTakesIsTaken) {
  const ScriptedPair pair(listener);
  pair.script.send(frame(2, be(1048552, 4) + noise(1048552)));
  EXPECT_TRUE(pair.peer->next(ZAP_EVENT_RECV_COMPLETE).data == noise(1048552));
}

TEST_F(SockWire, ALongTransferIsSeveralRequestsWithOneCompletion) {
  const Memory memory((8 << 20) + 5);
  const ScriptedPair pair(listener);
  must(pair.offer(memory.size()).read(memory));
  const std::string first = pair.script.receive_frame();
  const std::string second = pair.script.receive_frame();
  EXPECT_EQ(first.substr(24), be(0x1000, 8) + be(8 << 20, 4));
  EXPECT_EQ(second.substr(24), be(0x1000 + (8 << 20), 8) + be(5, 4));
  pair.script.send(read_response(17, "", ids_of(first)) +
                   read_response(0, "12345", ids_of(second)));
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_REMOTE_MAP);
}

TEST_F(SockWire, APlainPeerIsOfferedTheFirstFourGiBOfALargerMap) {
  const Memory huge(kFiveGiB);
  const ScriptedPair pair(listener);
  must(zap_share(pair.peer->ep(), huge.map(), nullptr, 0));
  const std::string share = pair.script.receive_frame();
  EXPECT_EQ(share.substr(0, 8), from_hex("0003 0000 00000028"));
  EXPECT_EQ(share.substr(36), from_hex("ffffffff"));
}

TEST_F(SockWire, BetweenOurPeersAFiveGiBMapWorksToItsFarEnd) {
  const Memory huge(kFiveGiB);
  const Memory source(noise(4096));
  const Memory target(4096);
  const Pair pair(listener);
  const Remote remote = share(pair, huge);
  ASSERT_EQ(zap_map_len(remote.map.get()), kFiveGiB);
  must(remote.write(source, kFiveGiB - 4096));
  must(remote.read(target, kFiveGiB - 4096));
  EXPECT_EQ(pair.active->skip_to(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(target.view(), source.view());
  EXPECT_EQ(huge.view().substr(kFiveGiB - 4096), source.view());
}

}  // namespace
}  // namespace libzap::test
