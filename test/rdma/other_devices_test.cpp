// What Soft-RoCE cannot show by itself, on Soft-RoCE behind a mask.
#include "test/harness/device_mask.hpp"
#include "test/harness/process.hpp"
#include "test/rdma/script.hpp"

namespace libzap::test {
namespace {

using testing::HasSubstr;
using RdmaOtherDevices = RdmaTest;

struct Gid {
  std::string device;
  std::string index;
  std::string type;
  std::string host;
};

std::vector<Gid> ipv4_gids() {
  const auto add = [](const char* kind, const char* const* fields, void* gids) {
    std::map<std::string, std::string> field;
    for (; *fields != nullptr; fields += 2) {
      field[fields[0]] = fields[1];
    }
    if (std::string_view(kind) == "gid" && field["gid"].starts_with("::ffff:")) {
      static_cast<std::vector<Gid>*>(gids)->push_back(
          {field["device"], field["index"], field["type"], field["gid"].substr(7)});
    }
  };
  std::vector<Gid> gids;
  must(zap_inspect("rdma", add, &gids));
  return gids;
}

// Submits `count` writes from one callback, once the connection is quiet.
void write_in_one_callback(const Pair& pair, const Remote& remote, const Memory& from, int count,
                           int refused = 0) {
  pair.active->on_event([&, count, refused](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_READ_COMPLETE) {
      DeviceMask::doorbells = DeviceMask::requests = DeviceMask::signalled = 0;
      DeviceMask::refused_request = refused;
      for (int index = 0; index < count; ++index) {
        EXPECT_EQ(remote.write(from), ZAP_ERR_OK);
      }
    }
  });
  must(remote.read(from));
  pair.active->next(ZAP_EVENT_READ_COMPLETE);
}

TEST_F(RdmaOtherDevices, ACallbacksOperationsShareOneDoorbellAndFewCompletions) {
  const DeviceMask mask({});
  const Memory memory(64);
  const Pair pair(listener());
  const Remote remote = share(pair, memory);
  write_in_one_callback(pair, remote, memory, 64);
  for (int count = 0; count < 64; ++count) {
    ASSERT_EQ(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_OK);
  }
  EXPECT_EQ(DeviceMask::requests, 64);
  EXPECT_EQ(DeviceMask::doorbells, 1);
  EXPECT_EQ(DeviceMask::signalled, 2);
}

TEST_F(RdmaOtherDevices, AConnectionLogsWhatItsOperationsCost) {
  Process server({"zapctl", "bench", "--listen", "-x", "rdma:" + host_for("rdma") + ":0"});
  const std::string address = server.await("listening on ");
  const Setting level("ZAP_LOG", "debug");
  Process client({"zapctl", "bench", "-x", address, "--count", "100"});
  ASSERT_EQ(client.wait(), 0) << client.err();
  // An empty read starts it, and one credit update of two copies ends the handshake.
  EXPECT_THAT(client.err(), HasSubstr("101 operations took 102 work requests, 102 doorbells, "
                                      "102 completions and 2 copies"));
}

TEST_F(RdmaOtherDevices, APostThatFailsInMidChainCompletesEachOperationOnce) {
  const DeviceMask mask({});
  const Memory memory(64);
  const Pair pair(listener());
  const Remote remote = share(pair, memory);
  write_in_one_callback(pair, remote, memory, 10, 5);
  for (int count = 0; count < 10; ++count) {
    EXPECT_EQ(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_FLUSH);
  }
  EXPECT_THAT(pair.active->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("refused a work request"));
  pair.passive->next(ZAP_EVENT_DISCONNECTED);
}

TEST_F(RdmaOtherDevices, AnAsynchronousFaultEndsTheConnectionsThatItConcerns) {
  const Setting timeout("ZAP_PEER_TIMEOUT", "4s");
  const DeviceMask mask({});
  const Pair bystander(listener());
  const Pair newest(listener());
  DeviceMask::next_event = IBV_EVENT_QP_FATAL;
  EXPECT_THAT(newest.passive->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("reports a fault"));
  must(bystander.active->send("fine"));
  bystander.passive->next(ZAP_EVENT_RECV_COMPLETE);

  DeviceMask::next_event = IBV_EVENT_DEVICE_FATAL;
  EXPECT_THAT(bystander.active->skip_to(ZAP_EVENT_DISCONNECTED).error +
                  bystander.passive->next(ZAP_EVENT_DISCONNECTED).error,
              HasSubstr("has failed"));
}

TEST_F(RdmaOtherDevices, LimitsThatCannotBeMetAreNamed) {
  {
    const DeviceMask mask({.queue_depth = 5});
    Peer active("rdma");
    must(active.connect(listener().address()));
    EXPECT_THAT(active.next(ZAP_EVENT_CONNECT_ERROR).error, HasSubstr("hold 5 requests"));
  }
  const DeviceMask mask({.longest_registration = 1 << 20});
  const Memory memory(2 << 20);
  const Pair pair(listener());
  EXPECT_EQ(zap_share(pair.active->ep(), memory.map(), nullptr, 0), ZAP_ERR_RESOURCE);
  EXPECT_THAT(zap_last_error(), HasSubstr("at most 1 MiB"));
}

TEST_F(RdmaOtherDevices, AMapTooLongForAWindowIsRefusedToAPlainPeerThatConnectedEarlier) {
  if (on_iwarp()) {
    GTEST_SKIP() << "iWARP uses no windows";
  }
  const ScriptedRdmaPair pair(listener());
  const Memory huge((std::size_t{1} << 31) + 1);
  EXPECT_EQ(zap_share(pair.peer->ep(), huge.map(), nullptr, 0), ZAP_ERR_NOT_SUPPORTED);
  EXPECT_THAT(zap_last_error(), HasSubstr("map it first"));
}

TEST_F(RdmaOtherDevices, OnAnOldKernelMemoryIsGuardedAgainstForksBeforeItIsRegistered) {
  const DeviceMask mask({.copies_on_fork = false});
  const Pair pair(listener());
  EXPECT_TRUE(DeviceMask::guards_forks);
}

TEST_F(RdmaOtherDevices, AVersion1GidIsPassedOverAndAPinToItNamesTheSetting) {
  const DeviceMask mask({.roce_v1 = true});
  const auto gids = ipv4_gids();
  const auto old = std::ranges::find_if(
      gids, [](const Gid& gid) { return gid.type == "RoCEv1" && gid.host == host_for("rdma"); });
  if (old == gids.end()) {
    GTEST_SKIP() << "the device is not a RoCE one";
  }
  const Pair unpinned(listener(), listener().address() + ",dev=" + old->device);

  const std::string pin = old->device + ":" + old->index;
  const auto names_it = testing::AllOf(HasSubstr("'" + pin + "'"), HasSubstr("default_roce_mode"));
  Peer pinned("rdma");
  must(pinned.connect(listener().address() + ",dev=" + pin));
  const auto passive = listener().next().peer;
  must(passive->accept());
  EXPECT_THAT(pinned.next(ZAP_EVENT_CONNECT_ERROR).error, names_it);

  Listener pinned_listener("rdma:*:0,dev=" + pin);
  Peer active("rdma");
  must(active.connect(fmt::format("rdma:{}:{}", old->host, pinned_listener.port())));
  EXPECT_EQ(pinned_listener.next().peer->accept(), ZAP_ERR_PARAMETER);
  EXPECT_THAT(zap_last_error(), names_it);
}

TEST_F(RdmaOtherDevices, OneMapServesEveryDeviceAtOnceUntilItIsUnmapped) {
  Memory memory(noise(64));
  const Memory copy(64);
  Listener everywhere("rdma:*:0");
  std::deque<Pair> pairs;
  std::vector<Remote> remotes;
  pairs.emplace_back(everywhere, fmt::format("rdma:localhost:{}", everywhere.port()));
  for (const Gid& gid : ipv4_gids()) {
    pairs.emplace_back(everywhere, fmt::format("rdma:{}:{}", gid.host, everywhere.port()));
  }
  for (const bool mapped : {true, false}) {
    for (std::size_t index = 0; index < pairs.size(); ++index) {
      must(
          (mapped ? remotes.emplace_back(share(pairs[index], memory)) : remotes[index]).read(copy));
      EXPECT_EQ(pairs[index].active->next().status == ZAP_ERR_OK, mapped);
    }
    memory.unmap();
  }
  EXPECT_EQ(copy.view(), noise(64));
}

}  // namespace
}  // namespace libzap::test
