// Peers that skip their own checks, break the protocol or stall.
#include <thread>

#include "support/bytes.hpp"
#include "test/service/daemon.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

std::string write_response(unsigned status) { return frame(7, be(status, 2) + be(0, 2)); }

TEST_P(Streams, TheOwnerChecksKeyRangeAndRightsAndCarriesOn) {
  Listener listener(any_place());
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
      {read_request(read_key, readable.data(), 1U << 31), read_response(18, "")},
      {read_request(write_key, writable.data(), 1), read_response(19, "")},
      {read_request(gone_key, gone.data(), 1), read_response(17, "")},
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

TEST_P(Streams, AKeyIsUselessOnAnotherConnectionAndEndsIt) {
  Listener listener(any_place());
  const Memory memory(noise(8));
  const ScriptedPair owner_of_key(listener);
  const std::string key = owner_of_key.share(memory);
  for (int round = 0; round < 4; ++round) {
    const ScriptedPair other(listener);
    if (round >= 2) {
      EXPECT_NE(other.share(memory), key);
    }
    other.script.send(round % 2 == 0 ? write_request(key, memory.data(), "x")
                                     : read_request(key, memory.data(), 8));
    EXPECT_THAT(other.peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("a key that it was not"));
    EXPECT_THAT(other.script.receive(100),
                testing::AnyOf("", write_response(17), read_response(17, "")));
  }
  owner_of_key.script.send(read_request(key, memory.data(), 8));
  EXPECT_EQ(owner_of_key.script.receive_frame(), read_response(0, noise(8)));
}

TEST_P(Streams, TheKeyOfAMapThatHasLongGoneIsOnlyRefused) {
  Listener listener(any_place());
  const ScriptedPair pair(listener);
  const std::string key = pair.share(Memory(8));
  for (int count = 0; count < 100; ++count) {
    EXPECT_NE(pair.share(Memory(8)), key);
    pair.script.send(read_request(key, nullptr, 8));
    ASSERT_EQ(pair.script.receive_frame(), read_response(17, ""));
  }
}

TEST_P(Streams, ABadFrameEndsOnlyItsConnectionAndNamesTheCause) {
  Listener listener(any_place());
  const Pair bystander(listener);
  const Memory memory(noise(64));
  const std::string here = be(address_of(memory.data()), 8);
  // Each has the connection's own key in place of KEY!.
  const std::vector<std::pair<std::string, std::string>> cases{
      {frame(0, ""), "frame type 0"},
      {frame(11, be(0, 4)), "frame type 0xb"},
      {frame(2, "").substr(0, 8), "a length of 20"},
      {from_hex("0002 0000 00100001"), "a length of 1048577"},
      {from_hex("0002 0000 ffffffff"), "a length of 4294967295"},
      {from_hex("0006 0000 ffffffff"), "a length of 4294967295"},
      {frame(2, be(4, 4) + "abc"), "too short for its 4 bytes"},
      {frame(6, "KEY!" + here + be(UINT32_MAX, 4)), "too short for its 4294967295 bytes"},
      {frame(4, "KEY!" + here + be(UINT32_MAX, 4)), "asked for 4294967295 bytes"},
      {read_request("KEY!", pointer_to(UINT64_MAX), 2), "wraps around"},
      {write_request("KEY!", pointer_to(UINT64_MAX - 3), "12345678"), "wraps around"},
      {frame(0x4000, std::string(24, 0)), "out of turn"},
      {frame(10, be(0, 4)), "out of turn"},
      {kPlainConnect, "out of turn"},
      {write_response(0), "matches no request"},
      {read_response(0, "abcd"), "matches no request"},
  };
  for (auto [bytes, cause] : cases) {
    const ScriptedPair pair(listener);
    if (const std::size_t at = bytes.find("KEY!"); at != std::string::npos) {
      bytes.replace(at, 4, pair.share(memory));
    }
    pair.script.send(bytes);
    const Event end = pair.peer->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_EQ(end.status, ZAP_ERR_TRANSPORT);
    EXPECT_THAT(end.error, testing::AllOf(HasSubstr("ended: the peer "), HasSubstr(cause)));
    EXPECT_LE(pair.script.receive(100).size(), 36U) << "a refusal at most, and then the end";
  }
  EXPECT_EQ(memory.view(), noise(64));
  must(bystander.active->send("fine"));
  EXPECT_EQ(bystander.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "fine");
}

TEST_P(Streams, TheLogNamesBothVersionsOfAPeerThatSpeaksAnother) {
  const Daemon daemon({any_place()});
  const auto script = Script::connect(daemon.address());
  script.send(frame(1, from_hex("02070100 534f434b45540000 00000000")));
  EXPECT_TRUE(script.was_dropped());
  EXPECT_EQ(daemon.process().await("the peer speaks "), "zap 2.7, and this side 1.3");
  expect_success(daemon.ctl({"ls"}));
}

TEST_P(Streams, ABadRequestIsDroppedWithoutAnEvent) {
  Listener listener(any_place());
  for (const std::string& bytes : {
           std::string("GET / HTTP/1.1\r\n\r\n"),
           frame(1, from_hex("01040100 534f434b45540000 00000000")),
           frame(1, from_hex("01030100 534f434b45540001 00000000")),
           frame(10, be(0, 4)),
           kPlainConnect + frame(10, be(0, 4)),
       }) {
    const auto script = Script::connect(listener.address());
    script.send(bytes);
    EXPECT_TRUE(script.was_dropped());
  }
  Peer active(GetParam());
  must(active.connect(listener.address(), "the first that is heard of"));
  EXPECT_EQ(listener.next().data, "the first that is heard of");
}

TEST_P(Streams, AResponseThatDoesNotFitItsRequestChangesNoByte) {
  Listener listener(any_place());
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

TEST_P(Streams, AStatusThatLdmsDoesNotKnowNeverReachesTheApplication) {
  Listener listener(any_place());
  const Memory memory(4);
  const ScriptedPair pair(listener);
  must(pair.offer(4).read(memory));
  pair.script.send(read_response(24, "", ids_of(pair.script.receive_frame())));
  EXPECT_EQ(pair.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_REMOTE_OPERATION);
}

TEST_P(Streams, AHangUpInsideAFrameIsAFailure) {
  Listener listener(any_place());
  ScriptedPair pair(listener);
  pair.script.send(frame(2, be(3, 4) + "abc").substr(0, 25));
  pair.script.close();
  EXPECT_THAT(pair.peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("middle of a frame"));
}

TEST_P(Streams, EveryWaitOnAStalledPeerHasADeadline) {
  const Setting handshake("ZAP_HANDSHAKE_TIMEOUT", "1s");
  const Setting answer("ZAP_PEER_TIMEOUT", "300ms");
  Listener strict(any_place());
  const auto mute = Script::connect(strict.address());

  const Memory memory(4);
  const ScriptedPair unanswering(strict);
  must(unanswering.offer(4).read(memory));
  EXPECT_EQ(unanswering.peer->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_FLUSH);
  const Event end = unanswering.peer->next(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(end.status, ZAP_ERR_TIMEOUT);
  // On fabric a stalled peer answers no probe either, and that deadline may come first.
  const bool probed = GetParam() == "fabric" && end.error.find("went silent") != std::string::npos;
  EXPECT_THAT(end.error, HasSubstr(probed ? "(ZAP_PEER_TIMEOUT)" : "did not answer within 300 ms"));

  const ScriptedPair unreading(strict);
  for (int count = 0; count < 32; ++count) {
    unreading.peer->send(std::string(1'000'000, 'x'));
  }
  must(zap_close(unreading.peer->ep()));
  EXPECT_EQ(unreading.peer->skip_to(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_TIMEOUT);
  EXPECT_TRUE(mute.was_dropped());
}

TEST_P(Streams, AnUnmapDoesNotWaitForAPeerThatHasStoppedMidResponse) {
  Listener listener(any_place());
  auto memory = std::make_unique<Memory>(noise(12 << 20));
  const ScriptedPair pair(listener);
  const std::string request = read_request(pair.share(*memory), memory->data(), memory->size());
  pair.script.send(request + request);
  const std::string head = pair.script.receive(36);
  memory.reset();
  EXPECT_TRUE(head + pair.script.receive(12 << 20) == read_response(0, noise(12 << 20)));
  EXPECT_EQ(pair.script.receive_frame(), read_response(17, ""));
}

TEST_P(Streams, AnUnmapCutsOffAWriteInMidPayload) {
  Listener listener(any_place());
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

TEST_P(Streams, AFloodOfRequestsBeyondTheBacklogIsAllAnswered) {
  Listener listener(any_place());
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
