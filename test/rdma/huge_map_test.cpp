#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "support/bytes.hpp"
#include "support/fd.hpp"
#include "test/harness/device_mask.hpp"
#include "test/rdma/script.hpp"

namespace libzap::test {
namespace {

constexpr std::size_t kFiveGiB = std::size_t{5} << 30;

// A device pins all of a map. On a small host, all but its end is therefore the same pages again.
void fit_into_memory(const Memory& huge) {
  constexpr std::size_t kPiece = 16 << 20;
  struct sysinfo host{};
  sysinfo(&host);
  if (host.freeram * host.mem_unit > kFiveGiB + kFiveGiB / 5) {
    return;
  }
  const Fd pages(memfd_create("pages", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(pages.get(), kPiece), 0);
  for (std::size_t at = 0; at + kPiece < huge.size(); at += kPiece) {
    ASSERT_NE(mmap(huge.data() + at, kPiece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   pages.get(), 0),
              MAP_FAILED);
  }
}

using RdmaHugeMap = RdmaTest;

TEST_F(RdmaHugeMap, OurPeerReachesTheFarEndOfFiveGiBAndAPlainOneIsOfferedFour) {
  if (rlimit locked{}; getrlimit(RLIMIT_MEMLOCK, &locked) != 0 || locked.rlim_cur <= kFiveGiB) {
    GTEST_SKIP() << "ulimit -l is under 5 GiB";
  }
  const DeviceMask mask({});
  const Pair earlier(listener());
  const Memory huge(kFiveGiB);
  fit_into_memory(huge);
  const Memory source(noise(4096));
  const Memory target(4096);
  const Pair pair(listener());
  const Remote remote = share(pair, huge);
  ASSERT_EQ(zap_map_len(remote.map.get()), kFiveGiB);
  must(remote.write(source, kFiveGiB - 4096));
  must(remote.read(target, kFiveGiB - 4096));
  EXPECT_EQ(pair.active->skip_to(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(target.view(), source.view());
  EXPECT_EQ(huge.view().substr(kFiveGiB - 4096), source.view());

  // Across the edge between two windows, on a connection that is older than the map.
  constexpr std::size_t kWindow = std::size_t{1} << 31;
  const std::size_t edge = 2 * kWindow - address_of(huge.data()) % kWindow;
  if (!on_iwarp()) {
    const Remote older = share(earlier, huge);
    must(older.write(source, edge - 100));
    must(older.fetch_add(edge + 8192, 7));
    EXPECT_EQ(earlier.active->skip_to(ZAP_EVENT_ATOMIC_COMPLETE).status, ZAP_ERR_OK);
    EXPECT_EQ(huge.view().substr(edge - 100, 4096), source.view());
    EXPECT_EQ(huge.view().substr(edge + 8192, 8), native(std::uint64_t{7}));
    EXPECT_EQ(DeviceMask::large_registrations, 1);
  }

  ScriptedRdmaPair plain(listener());
  must(zap_share(plain.peer->ep(), huge.map(), nullptr, 0));
  EXPECT_EQ(plain.script.receive().substr(0, 12), from_hex("0000 0003 00000003 ffffffff"));
}

}  // namespace
}  // namespace libzap::test
