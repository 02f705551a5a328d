#include "test/conformance/suite.hpp"
#include "test/harness/forger.hpp"
#include "test/harness/hex.hpp"

namespace libzap::test {
namespace {

TEST_P(Conformance, AtomicsGiveThePreviousValueAndTakeEffectInOrder) {
  const Memory theirs(16);
  const Memory ours(native(std::uint64_t{40}));
  const Memory back(8);
  const Pair pair(listener());
  const Remote remote = share(pair, theirs);
  must(remote.write(ours, 8));
  must(remote.fetch_add(8, 2, numbered(1)));
  must(remote.compare_swap(8, 41, 7));
  must(remote.compare_swap(8, 42, UINT64_MAX));
  must(remote.fetch_add(8, 6));
  must(remote.read(back, 8));
  pair.active->next(ZAP_EVENT_WRITE_COMPLETE);
  for (const std::uint64_t previous : {40UL, 42UL, 42UL, UINT64_MAX}) {
    const Event event = pair.active->next(ZAP_EVENT_ATOMIC_COMPLETE);
    EXPECT_EQ(event.status, ZAP_ERR_OK);
    EXPECT_EQ(event.data, native(previous));
    EXPECT_EQ(event.context, previous == 40 ? numbered(1) : nullptr);
  }
  pair.active->next(ZAP_EVENT_READ_COMPLETE);
  EXPECT_EQ(back.view(), native(std::uint64_t{5}));
  EXPECT_EQ(pair.passive->waiting(), 0U);
  EXPECT_EQ(DeviceMask::atomics, GetParam().device.global_atomics ? 4 : 0);
}

TEST_P(Conformance, BothSidesCanHaveHundredsOfAtomicsUnderWay) {
  constexpr std::uint64_t kCount = 300;
  const Memory left(8);
  const Memory right(8);
  const Pair pair(listener());
  const Remote to_right = share(pair, right);
  must(zap_share(pair.active->ep(), left.map(), nullptr, 0));
  const Remote to_left{pair.passive->ep(), pair.passive->next(ZAP_EVENT_RENDEZVOUS).map};
  for (std::uint64_t count = 0; count < kCount; ++count) {
    must(to_right.fetch_add(0, 1));
    must(to_left.fetch_add(0, 2));
  }
  for (std::uint64_t count = 0; count < kCount; ++count) {
    ASSERT_EQ(pair.active->next().data, native(count));
    ASSERT_EQ(pair.passive->next().data, native(2 * count));
  }
}

TEST_P(Conformance, AnAtomicOnAMisalignedOrProtectedOrUnmappedWordIsRefused) {
  Memory open(noise(16, 1));
  const Memory readable(noise(16, 2), ZAP_ACCESS_READ);
  const Memory writable(noise(16, 3), ZAP_ACCESS_WRITE);
  const Pair pair(listener());
  const Remote remote = share(pair, open);
  EXPECT_EQ(remote.fetch_add(4, 1), ZAP_ERR_PARAMETER);
  EXPECT_THAT(zap_last_error(), HasSubstr("not aligned"));
  EXPECT_EQ(remote.fetch_add(16, 1), ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_EQ(share(pair, readable).compare_swap(0, 0, 1), ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_THAT(zap_last_error(), HasSubstr("without the right to write"));
  EXPECT_EQ(share(pair, writable).fetch_add(0, 1), ZAP_ERR_REMOTE_PERMISSION);
  open.unmap();
  must(remote.fetch_add(0, 1));
  EXPECT_THAT(pair.active->next().status,
              testing::AnyOf(ZAP_ERR_REMOTE_MAP, ZAP_ERR_REMOTE_PERMISSION));
  EXPECT_EQ(open.view(), noise(16, 1));

  const Forger forger([](zap_notice& notice) { notice.map_access |= kReadWrite; });
  const Pair forging(listener());
  must(share(forging, readable).fetch_add(0, 1));
  EXPECT_EQ(forging.active->next().status, ZAP_ERR_REMOTE_PERMISSION);
  EXPECT_EQ(readable.view(), noise(16, 2));
}

}  // namespace
}  // namespace libzap::test
