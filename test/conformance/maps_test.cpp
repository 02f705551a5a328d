#include <list>

#include "support/bytes.hpp"
#include "test/conformance/suite.hpp"

namespace libzap::test {
namespace {

TEST_P(Conformance, WritesAndReadsOfEverySizeMoveExactlyTheirBytes) {
  const Pair pair(listener());
  for (const std::size_t size : {0, 1, 64, 220, 221, 4096, 8193, 70'001, (9 << 20) + 1}) {
    const Memory theirs(size + 6);
    const Memory source(noise(size, size), ZAP_ACCESS_NONE);
    const Memory target(size + 2, ZAP_ACCESS_NONE);
    const Remote remote = share(pair, theirs);
    must(remote.write(source, 3));
    must(remote.read(target, 2));
    ASSERT_EQ(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_OK);
    ASSERT_EQ(pair.active->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
    EXPECT_TRUE(theirs.view() == noise(size, size).insert(0, 3, '\0').append(3, '\0')) << size;
    EXPECT_TRUE(target.view() == theirs.view().substr(2, size + 2)) << size;
    EXPECT_EQ(pair.passive->waiting(), 0U);
  }
}

TEST_P(Conformance, AWriteIsVisibleBeforeALaterMessage) {
  const Memory theirs(100'000);
  const Memory ours(theirs.size());
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  pair.passive->on_event([&](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      EXPECT_TRUE(theirs.view() == noise(theirs.size(), event.data_len));
    }
  });
  for (unsigned round = 1; round <= 20; ++round) {
    noise(ours.size(), round).copy(ours.data(), ours.size());
    must(remote.write(ours));
    must(pair.active->send(std::string(round, '.')));
    pair.active->skip_to(ZAP_EVENT_SEND_COMPLETE);
    pair.passive->next(ZAP_EVENT_RECV_COMPLETE);
  }
}

TEST_P(Conformance, AnAccessOutsideAMapOrItsRightsIsRefusedAndChangesNoByte) {
  const Memory readable(noise(64, 1), ZAP_ACCESS_READ);
  const Memory writable(noise(64, 2), ZAP_ACCESS_WRITE);
  const Memory ours(noise(64, 3));
  const Pair pair(listener());
  const Remote to_read = share(pair, readable);
  const Remote to_write = share(pair, writable);

  EXPECT_EQ(to_read.read(ours, 1), ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_THAT(zap_last_error(), HasSubstr("64 bytes at offset 1 lie outside the remote map"));
  EXPECT_EQ(to_write.write(ours, 1), ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_EQ(to_read.write(ours), ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_THAT(zap_last_error(), HasSubstr("without the right to write"));
  EXPECT_EQ(to_write.read(ours), ZAP_ERR_REMOTE_PERMISSION);
  const auto read = [&](zap_map_t from, char* at, zap_map_t into, char* to, std::size_t length) {
    return zap_read(to_read.ep, from, at, into, to, length, nullptr);
  };
  zap_map_t remote = to_read.map.get();
  EXPECT_EQ(read(remote, to_read.at(8), ours.map(), ours.data(), SIZE_MAX - 4),
            ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_EQ(read(remote, to_read.at(0), ours.map(), ours.data() + 1, 64), ZAP_ERR_LOCAL_LEN);
  EXPECT_EQ(read(ours.map(), ours.data(), ours.map(), ours.data(), 1), ZAP_ERR_INVALID_MAP_TYPE);
  EXPECT_EQ(read(remote, to_read.at(0), remote, to_read.at(0), 1), ZAP_ERR_INVALID_MAP_TYPE);
  EXPECT_EQ(read(nullptr, nullptr, ours.map(), ours.data(), 1), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_share(to_read.ep, remote, nullptr, 0), ZAP_ERR_INVALID_MAP_TYPE);

  must(pair.active->send("done"));
  pair.active->next(ZAP_EVENT_SEND_COMPLETE);
  pair.passive->next(ZAP_EVENT_RECV_COMPLETE);
  EXPECT_EQ(readable.view(), noise(64, 1));
  EXPECT_EQ(writable.view(), noise(64, 2));
  EXPECT_EQ(ours.view(), noise(64, 3));
}

TEST_P(Conformance, AnAccessAfterUnmapCompletesWithAnErrorAndChangesNoByte) {
  for (const bool writing : {true, false}) {
    Memory theirs(noise(4096, 1));
    const Memory ours(noise(4096, 2));
    const Pair pair(listener());
    const Remote remote = share(pair, theirs);
    theirs.unmap();
    must(writing ? remote.write(ours) : remote.read(ours));
    const Event event =
        pair.active->next(writing ? ZAP_EVENT_WRITE_COMPLETE : ZAP_EVENT_READ_COMPLETE);
    EXPECT_THAT(event.status,
                is_refusal(testing::AnyOf(ZAP_ERR_REMOTE_MAP, ZAP_ERR_REMOTE_PERMISSION)));
    EXPECT_THAT(event.error,
                HasSubstr(is_iwarp() ? "refused an access" : "the peer refused the access"));
    EXPECT_EQ(theirs.view(), noise(4096, 1));
    EXPECT_EQ(ours.view(), noise(4096, 2));
  }
}

TEST_P(Conformance, AMapStaysOpenUntilItsLastReferenceGoes) {
  Memory theirs(noise(8));
  const Memory ours(8);
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  zap_map_t second = zap_map_get(theirs.map());
  theirs.unmap();
  must(remote.read(ours));
  EXPECT_EQ(pair.active->next().status, ZAP_ERR_OK);
  must(zap_unmap(second));
  must(remote.read(ours));
  EXPECT_NE(pair.active->next().status, ZAP_ERR_OK);
}

// They are queued together, so only the last of each run on one map holds it.
TEST_P(Conformance, QueuedWritesOutliveTheirLocalMaps) {
  const Memory theirs(64);
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  const Memory kept(64);
  pair.active->on_event([&](zap_ep_t, const zap_event& event) {
    if (event.type == ZAP_EVENT_READ_COMPLETE) {
      const std::array<Memory, 2> gone{Memory(noise(64)), Memory(noise(64))};
      for (const int which : {0, 0, 0, 1, 1, 0}) {
        EXPECT_EQ(remote.write(gone.at(which)), ZAP_ERR_OK);
      }
    }
  });
  must(remote.read(kept));
  pair.active->next(ZAP_EVENT_READ_COMPLETE);
  for (int count = 0; count < 6; ++count) {
    EXPECT_EQ(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_MAPPING);
  }
  EXPECT_EQ(theirs.view(), std::string(64, 0));
}

TEST_P(Conformance, AfterAnUnmapUnderLoadNothingTouchesTheMemory) {
  if (is_iwarp() && access("/sys/module/siw", F_OK) == 0) {
    GTEST_SKIP() << "Limit of the driver: Soft-iWARP finishes a transfer after its key is gone";
  }
  const Memory ours(noise(256 << 10));
  for (const bool writing : {true, false}) {
    Memory theirs(ours.size());
    const Pair pair(listener());
    const Remote remote = share(pair, theirs);
    const auto issue = [&] { return writing ? remote.write(ours) : remote.read(ours); };
    pair.active->on_event([issue](zap_ep_t, const zap_event& event) {
      if (event.status == ZAP_ERR_OK && event.context == nullptr && !is_terminal(event.type)) {
        issue();
      }
    });
    for (int count = 0; count < 8; ++count) {
      must(issue());
    }
    for (int count = 0; count < 12; ++count) {
      ASSERT_EQ(pair.active->next().status, ZAP_ERR_OK);
    }
    theirs.unmap();
    std::fill_n(theirs.data(), theirs.size(), 'x');
    mprotect(theirs.data(), theirs.size(), PROT_NONE);
    while (pair.active->next().status == ZAP_ERR_OK) {
    }
    zap_abort(pair.active->ep());
    pair.active->skip_to(ZAP_EVENT_DISCONNECTED);
    mprotect(theirs.data(), theirs.size(), PROT_READ);
    EXPECT_EQ(theirs.view().find_first_not_of('x'), std::string::npos);
    EXPECT_TRUE(writing || ours.view().find("xxxxxxxx") == std::string::npos);
  }
}

TEST_P(Conformance, AShareThatIsUnmappedAtOnceArrivesAndLeavesTheConnectionUp) {
  const Pair pair(listener());
  for (int count = 0; count < 100; ++count) {
    must(zap_share(pair.passive->ep(), Memory(100).map(), nullptr, 0));
    ASSERT_EQ(zap_map_len(pair.active->next(ZAP_EVENT_RENDEZVOUS).map.get()), 100U);
  }
}

// The callback holds the thread back, so the map has gone before its share leaves.
TEST_P(Conformance, AnAtomicOnAMapThatWentBeforeItsShareIsNotTakenForAForgery) {
  const Pair pair(listener());
  pair.passive->on_event([](zap_ep_t ep, const zap_event& event) {
    if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      must(zap_share(ep, Memory(8).map(), nullptr, 0));
    }
  });
  must(pair.active->send("share"));
  const Remote remote{pair.active->ep(), pair.active->skip_to(ZAP_EVENT_RENDEZVOUS).map};
  must(remote.fetch_add(0, 1));
  EXPECT_EQ(pair.active->skip_to(ZAP_EVENT_ATOMIC_COMPLETE).status, ZAP_ERR_REMOTE_MAP);
  must(pair.passive->send("still here"));
  EXPECT_EQ(pair.active->next(ZAP_EVENT_RECV_COMPLETE).data, "still here");
}

TEST_P(Conformance, ARemoteMapIsRefusedOnAnotherConnection) {
  const Memory theirs(8);
  const Memory ours(noise(8));
  const Pair first(listener());
  const Pair second(listener());
  const Remote stray{second.active->ep(), share(first, theirs).map};
  EXPECT_EQ(stray.write(ours), ZAP_ERR_REMOTE_MAP);
  EXPECT_THAT(zap_last_error(), HasSubstr("another connection"));
}

TEST_P(Conformance, OneMapIsSharedRepeatedlyAndOverSeveralTransports) {
  const Memory theirs(noise(512));
  Listener other("sock:127.0.0.1:0");
  std::list<Pair> pairs;
  for (Listener* server : {&listener(), &other, &listener()}) {
    pairs.emplace_back(*server);
  }
  for (int round = 0; round < 2; ++round) {
    for (const Pair& pair : pairs) {
      const Memory ours(512);
      must(share(pair, theirs).read(ours));
      pair.active->next(ZAP_EVENT_READ_COMPLETE);
      EXPECT_EQ(ours.view(), theirs.view());
    }
    pairs.pop_front();
  }
}

TEST_P(Conformance, HundredsOfMapsSharedAtOnceEachLeadToTheirOwnBytes) {
  std::list<Memory> maps;
  const Memory ours(16);
  const Pair pair(listener());
  for (unsigned index = 0; index < 300; ++index) {
    must(zap_share(pair.passive->ep(), maps.emplace_back(noise(16, index)).map(), nullptr, 0));
  }
  std::vector<Remote> remotes;
  while (remotes.size() < maps.size()) {
    remotes.push_back({pair.active->ep(), pair.active->next(ZAP_EVENT_RENDEZVOUS).map});
  }
  for (unsigned index = 0; index < remotes.size(); ++index) {
    must(remotes[index].read(ours));
    pair.active->next(ZAP_EVENT_READ_COMPLETE);
    ASSERT_EQ(ours.view(), noise(16, index));
  }
}

TEST_P(Conformance, ReadOnlyMemoryCanBeWrittenFrom) {
  const Memory constant(noise(4096), ZAP_ACCESS_READ);
  const Memory theirs(4096);
  const Memory copy(4096);
  ASSERT_EQ(mprotect(constant.data(), constant.size(), PROT_READ), 0);
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  must(remote.write(constant));
  must(remote.read(copy));
  EXPECT_EQ(pair.active->skip_to(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(copy.view(), constant.view());

  // The kernel binds a memory window only to writable memory.
  if (transport() == "rdma" && !is_iwarp() &&
      GetParam().device.windows == DeviceMask::Windows::kWorking) {
    EXPECT_EQ(zap_share(pair.passive->ep(), constant.map(), nullptr, 0), ZAP_ERR_MAPPING);
    EXPECT_THAT(zap_last_error(), HasSubstr("read-only"));
  } else {
    must(share(pair, constant).read(theirs));
    EXPECT_EQ(pair.active->next().status, ZAP_ERR_OK);
  }
}

TEST_P(Conformance, BothSidesCanMoveBulkAtOnce) {
  const Memory left(noise(1 << 20, 1));
  const Memory right(noise(1 << 20, 2));
  const Memory at_left(left.size());
  const Memory at_right(left.size());
  const Pair pair(listener());
  const Remote to_right = share(pair, right);
  must(zap_share(pair.active->ep(), left.map(), nullptr, 0));
  const Remote to_left{pair.passive->ep(), pair.passive->next(ZAP_EVENT_RENDEZVOUS).map};
  for (int count = 0; count < 16; ++count) {
    must(to_right.read(at_left));
    must(to_left.read(at_right));
  }
  for (int count = 0; count < 16; ++count) {
    ASSERT_EQ(pair.active->next().status, ZAP_ERR_OK);
    ASSERT_EQ(pair.passive->next().status, ZAP_ERR_OK);
  }
  EXPECT_TRUE(at_left.view() == right.view() && at_right.view() == left.view());
}

}  // namespace
}  // namespace libzap::test
