#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <future>
#include <set>

#include "test/harness/memory.hpp"
#include "test/service/daemon.hpp"
#include "test/shm/script.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;

class ShmPeer : public testing::Test {
 protected:
  std::unique_ptr<Peer> admit(ShmScript& script) {
    script.request();
    auto peer = listener_.next().peer;
    must(peer->accept());
    script.acknowledge();
    peer->next(ZAP_EVENT_CONNECTED);
    return peer;
  }

  // Whatever a script did, another connection carries on.
  void TearDown() override {
    must(bystander_.active->send("unharmed"));
    EXPECT_EQ(bystander_.passive->next(ZAP_EVENT_RECV_COMPLETE).data, "unharmed");
  }

  Folder folder_;
  Listener listener_{"shm:" + folder_.path() + "/socket"};
  Pair bystander_{listener_};
};

TEST_F(ShmPeer, ScribblingOverTheSegmentEndsOnlyThatConnection) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    ShmScript script(listener_.address());
    const auto peer = admit(script);
    const std::string scribble = noise(shm::Segment::kSize, seed);
    ASSERT_GT(pwrite(script.memory.get(), scribble.data(), scribble.size(), 0), 0);
    script.ring();
    const Event end = peer->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_EQ(end.status, ZAP_ERR_TRANSPORT);
    EXPECT_THAT(end.error, HasSubstr("corrupted the shared ring"));
  }
}

TEST_F(ShmPeer, AnIndexOneTooFarOrBackwardsOrOverNoiseEndsTheConnection) {
  for (const std::int64_t step :
       {std::int64_t{shm::kRingSize} + 1, std::int64_t{-1}, std::int64_t{1000}}) {
    ShmScript script(listener_.address());
    const auto peer = admit(script);
    std::ranges::fill(script.segment.ours().ring, 0xee);
    script.segment.ours().written += step;
    script.ring();
    EXPECT_THAT(peer->next(ZAP_EVENT_DISCONNECTED).error,
                HasSubstr(step == 1000 ? "does not speak zap" : "corrupted"));
  }
}

TEST_F(ShmPeer, ClaimingToHaveTakenWhatWasNeverWrittenEndsTheConnection) {
  ShmScript script(listener_.address());
  const auto peer = admit(script);
  script.segment.ours().taken = 1 << 30;
  must(peer->send(noise(2 * shm::kRingSize)));
  EXPECT_THAT(peer->skip_to(ZAP_EVENT_DISCONNECTED).error, HasSubstr("corrupted"));
}

TEST_F(ShmPeer, RingsThatCouldRaiseSigbusOrAreMissingAreRefused) {
  Fd unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), shm::Segment::kSize), 0);
  for (const Fd& memory : {std::move(unsealed), create_sealed_memory("short", 4096), Fd()}) {
    ShmScript script(listener_.address());
    ASSERT_EQ(script.channel.send(shm::kOurHello, memory), 0);
    script.await_hang_up();
  }
}

TEST_F(ShmPeer, AMalformedPacketEndsTheConnection) {
  using enum shm::Packet::Kind;
  for (const auto& [packet, cause] : {std::pair{shm::kOurHello, "shm packet: kind 0x7a617001"},
                                      {{kOffer, shm::kOfferSlots, 1}, "malformed offer"},
                                      {{shm::Packet::Kind{}}, "shm packet: kind 0x0"}}) {
    ShmScript script(listener_.address());
    const auto peer = admit(script);
    ASSERT_EQ(script.channel.send(packet, script.memory), 0);
    const Event end = peer->next(ZAP_EVENT_DISCONNECTED);
    EXPECT_EQ(end.status, ZAP_ERR_TRANSPORT);
    EXPECT_THAT(end.error, HasSubstr(cause));
  }
}

TEST_F(ShmPeer, TheLogNamesBothVersionsOfAPeerWhoseSegmentIsOfAnother) {
  const Daemon daemon({"shm:" + folder_.path() + "/daemon"});
  ShmScript script(daemon.address());
  ASSERT_EQ(script.channel.send({.kind = shm::Packet::Kind::kHello, .slot = 7}, script.memory), 0);
  script.await_hang_up();
  EXPECT_EQ(daemon.process().await("the peer speaks "), "version 7 of shm, and this side 2");
  expect_success(daemon.ctl({"ls"}));
}

TEST_F(ShmPeer, OnlyAWholeReadableAllocationIsHandedOver) {
  const auto whole = allocated(noise(8192));
  const auto unreadable = allocated(noise(8192), ZAP_ACCESS_WRITE);
  zap_map_t part = nullptr;
  must(zap_map(&part, whole->data(), 4096, kReadWrite));
  ShmScript script(listener_.address());
  const auto peer = admit(script);
  for (zap_map_t map : {part, unreadable->map(), whole->map()}) {
    must(zap_share(peer->ep(), map, nullptr, 0));
  }
  const auto first = script.next_offer();
  EXPECT_EQ(first.packet.address, address_of(whole->data()));
  EXPECT_EQ(first.packet.length, 8192U);
  zap_unmap(part);
}

TEST_F(ShmPeer, OffersThatFillTheSocketAllArrive) {
  constexpr std::size_t kCount = 900;
  const auto memory = allocated(noise(8));
  ShmScript script(listener_.address());
  const auto peer = admit(script);
  std::vector<std::shared_ptr<struct zap_map>> maps;
  while (maps.size() < kCount) {
    zap_map_t map = nullptr;
    must(zap_map(&map, memory->data(), memory->size(), kReadWrite));
    must(zap_share(peer->ep(), maps.emplace_back(map, zap_unmap).get(), nullptr, 0));
  }
  must(peer->send("that is all"));
  peer->next(ZAP_EVENT_SEND_COMPLETE);
  std::set<std::uint32_t> slots;
  for (std::size_t count = 0; count < kCount; ++count) {
    slots.insert(script.next_offer().packet.slot);
  }
  EXPECT_EQ(slots.size(), kCount);
}

// Bits for the ways that worked. It runs in a child, so it makes only system calls.
int ways_to_write(int memory, const std::string& link) {
  int ways = 0;
  void* pages = mmap(nullptr, 4096, PROT_READ, MAP_SHARED, memory, 0);
  ways |= mprotect(pages, 4096, PROT_READ | PROT_WRITE) == 0 ? 1 : 0;
  ways |= mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, memory, 0) != MAP_FAILED ? 2 : 0;
  ways |= pwrite(memory, "x", 1, 0) == 1 ? 4 : 0;
  ways |= fchmod(memory, 0666) == 0 ? 8 : 0;
  ways |= open(link.c_str(), O_RDWR) >= 0 ? 16 : 0;
  ways |= fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096) == 0 ? 32 : 0;
  ways |= madvise(pages, 4096, MADV_REMOVE) == 0 ? 64 : 0;
  return pages == MAP_FAILED ? 128 : ways;
}

TEST_F(ShmPeer, AnotherUserCannotWriteAMapThatWasSharedReadOnly) {
  if (geteuid() != 0) {
    GTEST_SKIP() << "only root can become another user";
  }
  for (const bool writable : {false, true}) {
    const auto memory = allocated(noise(4096), writable ? kReadWrite : ZAP_ACCESS_READ);
    ShmScript script(listener_.address());
    const auto peer = admit(script);
    must(zap_share(peer->ep(), memory->map(), nullptr, 0));
    const Fd given = script.next_offer().memory;
    const std::string link = "/proc/self/fd/" + std::to_string(given.get());
    const pid_t child = fork();
    if (child == 0) {
      constexpr uid_t kNobody = 65534;
      const bool changed = setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 &&
                           setuid(kNobody) == 0 &&
                           prctl(PR_SET_DUMPABLE, 1) == 0;  // or /proc/self would be root's
      _exit(changed ? ways_to_write(given.get(), link) : 255);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), writable ? 1 + 2 + 4 + 32 + 64 : 0);
    EXPECT_EQ(memory->view() == noise(4096), !writable);
  }
}

TEST_F(ShmPeer, AnUnmapWaitsForACopyEvenAfterTheConnectionHasEnded) {
  for (const bool ended : {false, true}) {
    const auto memory = allocated(noise(4096));
    ShmScript script(listener_.address());
    auto peer = admit(script);
    must(zap_share(peer->ep(), memory->map(), nullptr, 0));
    const shm::Packet offer = script.next_offer().packet;
    script.segment.ours().copying = offer.key;
    if (ended) {
      peer.reset();
    }
    const auto unmapped = std::async(std::launch::async, [&] { memory->unmap(); });
    wait_for([&] { return script.segment.theirs().offered.at(offer.slot) == 0; }, "the withdrawal");
    EXPECT_EQ(unmapped.wait_for(20ms), std::future_status::timeout);
    script.segment.ours().copying = 0;
  }
}

TEST_F(ShmPeer, AnUnmapWaitsForAWriteInAnyLane) {
  const auto memory = allocated(noise(4096));
  ShmScript script(listener_.address());
  const auto peer = admit(script);
  must(zap_share(peer->ep(), memory->map(), nullptr, 0));
  const shm::Packet offer = script.next_offer().packet;
  script.segment.ours().has_lanes = 1;
  script.segment.ours().lanes.back().copying = offer.key;
  const auto unmapped = std::async(std::launch::async, [&] { memory->unmap(); });
  wait_for([&] { return script.segment.theirs().offered.at(offer.slot) == 0; }, "the withdrawal");
  EXPECT_EQ(unmapped.wait_for(20ms), std::future_status::timeout);
  script.segment.ours().lanes.back().copying = 0;
}

TEST_F(ShmPeer, APeerThatNeverFinishesItsCopyIsDropped) {
  const auto memory = allocated(noise(4096));
  ShmScript script(listener_.address());
  const auto peer = admit(script);
  must(zap_share(peer->ep(), memory->map(), nullptr, 0));
  script.segment.ours().copying = script.next_offer().packet.key;
  EXPECT_EQ(script.segment.theirs().gave_up, 0U);
  memory->unmap();
  EXPECT_EQ(script.segment.theirs().gave_up, 1U);
  EXPECT_THAT(peer->next(ZAP_EVENT_DISCONNECTED).error, HasSubstr("stalled in a copy"));
}

}  // namespace
}  // namespace libzap::test
