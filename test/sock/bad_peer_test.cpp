// Peers that skip their own checks, break the protocol or stall.
#include <thread>

#include "support/bytes.hpp"
#include "test/sock/script.hpp"

namespace libzap::test {
namespace {

using testing::HasSubstr;

std::string write_response(unsigned status) { return frame(7, be(status, 2) + be(0, 2)); }

class SockBadPeer : public testing::Test {
 protected:
  Listener listener{"sock:127.0.0.1:0"};
};

TEST_F(SockBadPeer, TheOwnerChecksKeyRangeAndRightsAndCarriesOn) {
  const Memory readable(noise(64, 1), ZAP_ACCESS_READ);
  const Memory writable(noise(64, 2), ZAP_ACCESS_WRITE);
  Memory gone(noise(64, 3));
  const ScriptedPair pair(listener);
  const std::string read_key = pair.share(readable);
  const std::string write_key = pair.share(writable);
  const std::string gone_key = pair.share(gone);
  gone.unmap();
  const std::vector<std::pair<std::string, std::string>> exchanges{
      {read_request(read_key, readable.data() + 1, 64), read_response(18, "")},
      {read_request(read_key, pointer_to(address_of(readable.data()) - 1), 2),
       read_response(18, "")},
      {read_request(read_key, pointer_to(UINT64_MAX), 2), read_response(18, "")},
      {read_request(read_key, readable.data(), UINT32_MAX), read_response(18, "")},
      {read_request(write_key, writable.data(), 1), read_response(19, "")},
      {read_request(gone_key, gone.data(), 1), read_response(17, "")},
      {read_request("????", readable.data(), 0), read_response(17, "")},
      {write_request(write_key, writable.data() + 60, "12345"), write_response(18)},
      {write_request(write_key, writable.data(), noise(100'000)), write_response(18)},
      {write_request(read_key, readable.data(), "x"), write_response(19)},
      {write_request(read_key, readable.data(), ""), write_response(19)},
      {write_request(gone_key, gone.data(), "x"), write_response(17)},
      {read_request(read_key, readable.data(), 64), read_response(0, noise(64, 1))},
  };
  for (const auto& [request, response] : exchanges) {
    pair.script.send(request);
    EXPECT_EQ(pair.script.receive_frame(), response);
  }
  EXPECT_EQ(writable.view(), noise(64, 2));
  EXPECT_EQ(gone.view(), noise(64, 3));
}

TEST_F(SockBadPeer, AKeyIsUselessOnAnotherConnection) {
  const Memory memory(noise(8));
  const ScriptedPair owner_of_key(listener);
  const ScriptedPair other(listener);
  const std::string key = owner_of_key.share(memory);
  for (int round = 0; round < 2; ++round) {
    other.script.send(write_request(key, memory.data(), "x") + read_request(key, memory.data(), 8));
    EXPECT_EQ(other.script.receive_frame(), write_response(17));
    EXPECT_EQ(other.script.receive_frame(), read_response(17, ""));
    EXPECT_NE(other.share(memory), key);
  }
  EXPECT_EQ(memory.view(), noise(8));
}

TEST_F(SockBadPeer, ABadFrameEndsOnlyItsConnectionAndNamesTheCause) {
  const Pair bystander(listener);
  for (const std::string& bytes : {
           frame(0, ""),
           frame(11, be(0, 4)),
           frame(2, "").substr(0, 8),
           from_hex("0002 0000 00100001"),
           frame(2, be(4, 4) + "abc"),
           frame(6, "KEY!" + be(0, 8) + be(UINT32_MAX, 4)),
           frame(0x4000, std::string(24, 0)),
           frame(10, be(0, 4)),
           kPlainConnect,
           write_response(0),
       }) {
    const ScriptedPair pair(listener);
    pair.script.send(bytes);
    const Event end = pair.peer->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_EQ(end.status, ZAP_ERR_TRANSPORT);
    EXPECT_THAT(end.error, HasSubstr("ended: the peer "));
    EXPECT_TRUE(pair.script.was_dropped());
  }
  must(bystander.active->send("fine"));
  EXPECT_EQ(bystander.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "fine");
}

TEST_F(SockBadPeer, ABadRequestIsDroppedWithoutAnEvent) {
  for (const std::string& bytes : {
           std::string("GET / HTTP/1.1\r\n\r\n"),
           frame(1, from_hex("01040100 534f434b45540000 00000000")),
           frame(1, from_hex("01030100 534f434b45540001 00000000")),
           frame(10, be(0, 4)),
           kPlainConnect + frame(10, be(0, 4)),
       }) {
    const auto script = SockScript::connect(listener.port());
    script.send(bytes);
    EXPECT_TRUE(script.was_dropped());
  }
  Peer active("sock");
  must(active.connect(listener.address(), "the first that is heard of"));
  EXPECT_EQ(listener.next().data, "the first that is heard of");
}

TEST_F(SockBadPeer, AResponseThatDoesNotFitItsRequestChangesNoByte) {
  const Memory memory("....");
  for (int fault = 0; fault < 4; ++fault) {
    const ScriptedPair pair(listener);
    must(pair.offer(64).read(memory));
    const std::string ids = ids_of(pair.script.receive_frame());
    pair.script.send(std::array{read_response(0, "abcde", ids), read_response(0, "abc", ids),
                                read_response(0, "abcd"), frame(7, be(0, 4), ids)}
                         .at(fault));
    EXPECT_EQ(pair.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_FLUSH);
    EXPECT_EQ(pair.peer->next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_TRANSPORT);
    EXPECT_EQ(memory.view(), "....");
  }
}

TEST_F(SockBadPeer, AStatusThatLdmsDoesNotKnowNeverReachesTheApplication) {
  const Memory memory(4);
  const ScriptedPair pair(listener);
  must(pair.offer(4).read(memory));
  pair.script.send(read_response(24, "", ids_of(pair.script.receive_frame())));
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_REMOTE_OPERATION);
}

TEST_F(SockBadPeer, AHangUpInsideAFrameIsAFailure) {
  ScriptedPair pair(listener);
  pair.script.send(frame(2, be(3, 4) + "abc").substr(0, 25));
  pair.script.close();
  EXPECT_THAT(pair.peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("middle of a frame"));
}

TEST_F(SockBadPeer, EveryWaitOnAStalledPeerHasADeadline) {
  const Setting handshake("ZAP_HANDSHAKE_TIMEOUT", "1s");
  const Setting answer("ZAP_PEER_TIMEOUT", "300ms");
  Listener strict("sock:127.0.0.1:0");
  const auto mute = SockScript::connect(strict.port());

  const Memory memory(4);
  const ScriptedPair unanswering(strict);
  must(unanswering.offer(4).read(memory));
  EXPECT_EQ(unanswering.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_FLUSH);
  const Event end = unanswering.peer->next(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(end.status, ZAP_ERR_TIMEOUT);
  EXPECT_THAT(end.error, HasSubstr("did not answer within 300 ms"));

  const ScriptedPair unreading(strict);
  for (int count = 0; count < 32; ++count) {
    unreading.peer->send(std::string(1'000'000, 'x'));
  }
  must(zap_close(unreading.peer->ep()));
  EXPECT_EQ(unreading.peer->skip_to(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_TIMEOUT);
  EXPECT_TRUE(mute.was_dropped());
}

TEST_F(SockBadPeer, AnUnmapDoesNotWaitForAPeerThatHasStoppedMidResponse) {
  auto memory = std::make_unique<Memory>(noise(12 << 20));
  const ScriptedPair pair(listener);
  const std::string request = read_request(pair.share(*memory), memory->data(), memory->size());
  pair.script.send(request + request);
  const std::string head = pair.script.receive(36);
  memory.reset();
  EXPECT_TRUE(head + pair.script.receive(12 << 20) == read_response(0, noise(12 << 20)));
  EXPECT_EQ(pair.script.receive_frame(), read_response(17, ""));
}

TEST_F(SockBadPeer, AnUnmapCutsOffAWriteInMidPayload) {
  Memory memory(100'000);
  const ScriptedPair pair(listener);
  const std::string key = pair.share(memory);
  const std::string request = write_request(key, memory.data(), std::string(memory.size(), 'x'));
  pair.script.send(read_request(key, memory.data(), 0) + request.substr(0, 1036));
  EXPECT_EQ(pair.script.receive_frame(), read_response(0, ""));
  memory.unmap();
  const std::string at_unmap(memory.view());
  pair.script.send(request.substr(1036));
  EXPECT_EQ(pair.script.receive_frame(), write_response(17));
  EXPECT_TRUE(memory.view() == at_unmap);
}

TEST_F(SockBadPeer, AFloodOfRequestsBeyondTheBacklogIsAllAnswered) {
  constexpr int kCount = 40'000;
  const Memory memory(noise(2000));
  const ScriptedPair pair(listener);
  const std::string request = read_request(pair.share(memory), memory.data(), memory.size());
  std::string flood;
  for (int count = 0; count < kCount; ++count) {
    flood += request;
  }
  const std::jthread sender([&] { pair.script.send(flood); });
  const std::string response = read_response(0, noise(2000));
  for (int count = 0; count < kCount; ++count) {
    ASSERT_TRUE(pair.script.receive(response.size()) == response);
  }
}

}  // namespace
}  // namespace libzap::test
