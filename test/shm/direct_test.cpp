// zap_alloc(), and the copies that it allows.
#include <list>

#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

TEST(Alloc, ItGivesZerosAndNamesWhatItCannotDo) {
  void* memory = nullptr;
  must(zap_alloc(&memory, 5000));
  EXPECT_EQ(std::string(static_cast<char*>(memory), 5000), std::string(5000, 0));
  EXPECT_EQ(zap_dealloc(static_cast<char*>(memory) + 1), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_dealloc(memory), ZAP_ERR_OK);
  EXPECT_EQ(zap_dealloc(memory), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_dealloc(nullptr), ZAP_ERR_OK);
  EXPECT_EQ(zap_alloc(nullptr, 1), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_alloc(&memory, 0), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_alloc(&memory, SIZE_MAX), ZAP_ERR_RESOURCE);
  EXPECT_THAT(zap_last_error(), HasSubstr("MiB available"));
  EXPECT_EQ(memory, nullptr);
  expect_failure(
      {"/bin/sh", "-c", "ulimit -f 100; exec " + program_path("zapd") + " -x shm:localhost:0"}, 1,
      "ulimit -f");
}

TEST(Shm, ZapdsRegionIsReadAndWrittenWhileZapdIsStopped) {
  const Memory ours(noise(1 << 20));
  const Memory back(ours.size());
  Process server({"zapd", "-x", "shm:localhost:0"});
  Peer client("shm");
  must(client.connect(server.await("listening on ")));
  const Remote region{client.ep(), client.skip_to(ZAP_EVENT_RENDEZVOUS).map};
  server.pause();
  must(region.write(ours));
  must(region.read(back));
  EXPECT_EQ(client.skip_to(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_TRUE(back.view() == ours.view());
}

TEST(Shm, ADirectReadSeesAnEarlierWriteThroughTheRings) {
  const auto whole = allocated(std::string(1 << 20, 0));
  zap_map_t part = nullptr;
  must(zap_map(&part, whole->data() + 1, whole->size() - 1, kReadWrite));
  Listener listener("shm:localhost:0");
  const Memory ours(noise(whole->size() - 1));
  const Memory back(ours.size());
  const Pair pair(listener);
  const Remote direct = share(pair, *whole);
  must(zap_share(pair.passive->ep(), part, nullptr, 0));
  must(Remote{direct.ep, pair.active->next(ZAP_EVENT_RENDEZVOUS).map}.write(ours));
  must(direct.read(back, 1));
  pair.active->skip_to(ZAP_EVENT_READ_COMPLETE);
  EXPECT_TRUE(back.view() == ours.view());
  zap_unmap(part);
}

TEST(Shm, MoreMapsThanCanBeDirectStillWork) {
  const auto memory = allocated(noise(8));
  Listener listener("shm:localhost:0");
  const Memory ours(8);
  const Pair pair(listener);
  std::list<std::shared_ptr<struct zap_map>> maps;
  for (int count = 0; count < 2200; ++count) {
    zap_map_t map = nullptr;
    must(zap_map(&map, memory->data(), memory->size(), ZAP_ACCESS_READ));
    maps.emplace_back(map, zap_unmap);
    must(zap_share(pair.passive->ep(), map, nullptr, 0));
    std::fill_n(ours.data(), ours.size(), 0);
    must(Remote{pair.active->ep(), pair.active->next(ZAP_EVENT_RENDEZVOUS).map}.read(ours));
    ASSERT_EQ(pair.active->next().status, ZAP_ERR_OK);
    ASSERT_EQ(ours.view(), memory->view());
    if (maps.size() > 1100) {
      maps.pop_front();
    }
  }
}

}  // namespace
}  // namespace libzap::test
