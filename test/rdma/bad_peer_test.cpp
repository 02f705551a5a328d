// Peers that skip their own checks, or break the protocol.
#include "support/bytes.hpp"
#include "test/harness/device_mask.hpp"
#include "test/rdma/script.hpp"
#include "test/service/daemon.hpp"
#include "test/stream/wire.hpp"

namespace libzap::test {
namespace {

void expect_unharmed(const Pair& bystander) {
  must(bystander.active->send("fine"));
  EXPECT_EQ(bystander.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "fine");
}

// With memory windows, and with a protection domain for each connection.
class RdmaKeys : public RdmaTest, public testing::WithParamInterface<bool> {
 protected:
  static void expect_refusal(ScriptedRdmaPair& pair, ibv_wr_opcode opcode, std::uint32_t key,
                             const char* address) {
    std::string bytes(8, 'x');
    EXPECT_EQ(pair.script.transfer(opcode, key, address, bytes), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(bytes, std::string(8, 'x'));
  }

 private:
  DeviceMask mask_{
      {.windows = GetParam() ? DeviceMask::Windows::kWorking : DeviceMask::Windows::kNone}};
};

INSTANTIATE_TEST_SUITE_P(Windows, RdmaKeys, testing::Bool());

TEST_P(RdmaKeys, TheOwnersAdapterChecksRangeRightsAndRevocation) {
  struct Attempt {
    zap_access_t access;
    ibv_wr_opcode opcode;
    std::size_t offset;
    bool unmapped;
  };
  for (const Attempt attempt : {Attempt{kReadWrite, IBV_WR_RDMA_READ, 57, false},
                                Attempt{kReadWrite, IBV_WR_RDMA_WRITE, 57, false},
                                Attempt{ZAP_ACCESS_READ, IBV_WR_RDMA_WRITE, 0, false},
                                Attempt{ZAP_ACCESS_WRITE, IBV_WR_RDMA_READ, 0, false},
                                Attempt{ZAP_ACCESS_NONE, IBV_WR_RDMA_READ, 0, false},
                                Attempt{kReadWrite, IBV_WR_RDMA_READ, 0, true},
                                Attempt{kReadWrite, IBV_WR_RDMA_WRITE, 0, true}}) {
    Memory memory(noise(64), attempt.access);
    ScriptedRdmaPair pair(listener());
    const std::uint32_t key = pair.share(memory);
    if (attempt.unmapped) {
      memory.unmap();
    }
    expect_refusal(pair, attempt.opcode, key, memory.data() + attempt.offset);
    EXPECT_EQ(memory.view(), noise(64));
    EXPECT_EQ(memory.data()[64], 0);
  }
}

TEST_P(RdmaKeys, TheOwnersAdapterRefusesARangeThatWrapsAround) {
  const Memory memory(noise(64));
  const Pair bystander(listener());
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}) {
    ScriptedRdmaPair pair(listener());
    expect_refusal(pair, opcode, pair.share(memory), pointer_to<char>(UINT64_MAX - 3));
    const Event end = pair.peer->skip_to(ZAP_EVENT_DISCONNECTED);
    EXPECT_NE(end.status, ZAP_ERR_OK);
    EXPECT_THAT(end.error, HasSubstr("access"));
  }
  EXPECT_EQ(memory.view(), noise(64));
  expect_unharmed(bystander);
}

TEST_P(RdmaKeys, AKeyIsUselessOnAnotherConnection) {
  const Memory memory(noise(8));
  ScriptedRdmaPair owner_of_key(listener());
  const std::uint32_t key = owner_of_key.share(memory);
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}) {
    ScriptedRdmaPair other(listener());
    if (opcode == IBV_WR_RDMA_READ) {
      EXPECT_NE(other.share(memory), key);
    }
    expect_refusal(other, opcode, key, memory.data());
  }
  std::string bytes(8, 0);
  EXPECT_EQ(owner_of_key.script.transfer(IBV_WR_RDMA_READ, key, memory.data(), bytes),
            IBV_WC_SUCCESS);
  EXPECT_EQ(bytes, noise(8));
}

using RdmaBadPeer = RdmaTest;

TEST_F(RdmaBadPeer, ABadMessageEndsOnlyItsConnection) {
  const Pair bystander(listener());
  for (const auto& [message, cause] :
       {std::pair{std::string(), "malformed message: type 0, 0 bytes"},
        {from_hex("0000 00"), "malformed message: type 0, 3 bytes"},
        {from_hex("0000 0004"), "malformed message: type 4, 4 bytes"},
        {from_hex("0001 0001 00"), "malformed message: type 1, 5 bytes"},
        {from_hex("0000 0003") + std::string(19, 0), "malformed message: type 3, 23 bytes"},
        {from_hex("0000 4000") + std::string(20, 0), "an extension that was not agreed"},
        {from_hex("0000 0002") + std::string(2045, 0), "too long"}}) {
    ScriptedRdmaPair pair(listener());
    pair.script.send(message);
    const Event end = pair.peer->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_NE(end.status, ZAP_ERR_OK) << message.size();
    EXPECT_THAT(end.error, HasSubstr(cause));
  }
  expect_unharmed(bystander);
}

TEST_F(RdmaBadPeer, AResponseThatNobodyAskedForEndsItsConnection) {
  RdmaScript script;
  script.connect(listener().port(), from_hex("0103e508 00"));
  const auto peer = listener().next().peer;
  must(peer->accept());
  ASSERT_EQ(script.answer().type, RDMA_CM_EVENT_ESTABLISHED);
  peer->next(ZAP_EVENT_CONNECTED);
  script.send(from_hex("0000 4003") + std::string(12, 0));
  EXPECT_THAT(peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("matches no request"));
}

TEST_F(RdmaBadPeer, TheLogNamesBothVersionsOfAPeerThatSpeaksAnother) {
  const Daemon daemon({"rdma:" + host_for("rdma") + ":0"});
  RdmaScript script;
  script.connect(std::stoi(port_of(daemon.address())), from_hex("02070100 00"));
  EXPECT_EQ(script.answer().type, RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(daemon.process().await("the peer speaks "), "zap 2.7, and this side 1.3");
  expect_success(daemon.ctl({"ls"}));
}

TEST_F(RdmaBadPeer, ABadRequestIsRejectedWithoutAnEvent) {
  for (const char* request : {"", "01040100 00", "01030100 ff"}) {
    RdmaScript script;
    script.connect(listener().port(), from_hex(request));
    EXPECT_EQ(script.answer().type, RDMA_CM_EVENT_REJECTED);
  }
  Peer active("rdma");
  must(active.connect(listener().address(), "the first that is heard of"));
  EXPECT_EQ(listener().next().data, "the first that is heard of");
}

}  // namespace
}  // namespace libzap::test
