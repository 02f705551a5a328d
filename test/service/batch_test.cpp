// Many ranges in one call: zap_region_readv(3).
#include <sys/mman.h>

#include <random>
#include <regex>

#include "test/service/daemon.hpp"
#include "test/service/relay.hpp"

namespace libzap::test {
namespace {

constexpr std::size_t kSize = kMiB;
const std::string kRegions =
    "state_dir: state\nregions:\n- {name: r, size: 1M, persist: true}\n"
    "- {name: v, size: 1M, versioned: true}\n";

// Ranges at random offsets, whose buffers follow each other. Some are empty, some continue the one
// before, and one is longer than a piece of a transfer.
struct Batch : Immovable {
  Batch(std::size_t count, unsigned seed) : buffer(noise(kSize, seed)) {
    std::mt19937 random(seed);
    std::size_t used = 0;
    for (std::size_t index = 0, end = 0; index < count; ++index) {
      const std::size_t length = index == count / 2 ? 300 * kKiB : random() % 200 / 8 * 7;
      const bool continues = random() % 4 == 0 && end + length <= kSize;
      ranges.push_back({continues ? end : random() % (kSize - length + 1), &buffer[used], length});
      end = ranges.back().offset + length;
      used += length;
    }
  }

  void apply_to(std::string& model) const {
    for (const Range& range : ranges) {
      model.replace(range.offset, range.len, static_cast<const char*>(range.buf), range.len);
    }
  }

  [[nodiscard]] bool matches(const std::string& model) const {
    return std::ranges::all_of(ranges, [&](const Range& range) {
      return model.compare(range.offset, range.len, static_cast<const char*>(range.buf),
                           range.len) == 0;
    });
  }

  std::string buffer;
  Map map{std::as_writable_bytes(std::span(buffer))};
  std::vector<Range> ranges;
};

TEST_P(Regions, ABatchMovesEachOfItsRangesInOrder) {
  const Daemon daemon({any_port()}, kRegions);
  const RegionClient client = daemon.client();
  const Region region = client.open("r");
  std::string model(kSize, 0);
  const Batch first(1200, 1);
  const Batch second(300, 2);
  const auto written = region.write(second.map, second.ranges);
  region.write(first.ranges);  // which must not overtake
  second.apply_to(model);
  first.apply_to(model);
  EXPECT_TRUE(read_text(region, 0, kSize) == model);

  const Batch blocking(1200, 3);
  const Batch started(300, 4);
  region.read(blocking.ranges);
  auto read = region.read(started.map, std::vector(started.ranges));
  read.get();
  EXPECT_TRUE(blocking.matches(model));
  EXPECT_TRUE(started.matches(model));
  region.read(std::span<const Range>());
  region.write(started.map, std::span<const Range>()).get();
}

TEST_P(Regions, StridedBatchesWorkOnDraftsAndHolds) {
  const Daemon daemon({any_port()}, kRegions);
  const RegionClient client = daemon.client();
  const Region region = client.open("v");
  std::string text = "aabbccAA..BB..CC";
  const Map map(std::as_writable_bytes(std::span(text)));
  Region draft = region.draft();
  draft.write(Strided{0, text.data(), 2, 3, 4, 0});
  draft.write(map, Strided{2, &text[6], 2, 3, 4, 4}).get();
  draft.commit(12);
  EXPECT_EQ(load_text(region), "aaAAbbBBccCC");

  const Region held = region.hold().first;
  text.assign(text.size(), '.');
  held.read(Strided{1, text.data(), 1, 3, 4, 2});
  held.read(map, Strided{8, &text[8], 2, 2, 0, 3}).get();
  EXPECT_EQ(text, "a.b.c...cc.CC...");
  expect_error([&] { held.read(Strided{0, text.data(), 1, 4, 4, 0}); }, ZAP_ERR_REMOTE_LEN,
               "range 3");
  expect_error([&] { region.read(Strided{0, text.data(), 1, 1, 0, 0}); }, ZAP_ERR_PARAMETER,
               "versioned");
}

// The library must not keep a registration of the first pages at that address.
TEST_P(Regions, ABufferWhosePagesWereReplacedIsReadAndWrittenAsItIsNow) {
  const Daemon daemon({any_port()}, kRegions);
  const RegionClient client = daemon.client();
  const Region region = client.open("r");
  constexpr std::size_t kLength = 300 * kKiB;
  const auto fresh_pages = [](void* at) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at == nullptr ? 0 : MAP_FIXED);
    return static_cast<std::byte*>(mmap(at, kLength, PROT_READ | PROT_WRITE, flags, -1, 0));
  };
  const std::span buffer(fresh_pages(nullptr), kLength);
  for (const std::byte value : {std::byte{1}, std::byte{2}}) {
    std::ranges::fill(buffer, value);
    region.write(0, buffer);
    fresh_pages(buffer.data());
    region.read(0, buffer);
    EXPECT_EQ(std::ranges::count(buffer, value), kLength);
    fresh_pages(buffer.data());
  }
  munmap(buffer.data(), kLength);
}

TEST_P(Regions, TheBenchmarksOfBatchesAndPlainCallsDoTheirWork) {
  const Daemon daemon({any_port()});
  const Setting debug("ZAP_LOG", "debug");
  Process batches(
      daemon.ctl({"bench", "--region", "b", "--batch", "640", "--count", "3", "--json"}));
  ASSERT_EQ(batches.wait(), 0) << batches.err();
  EXPECT_EQ(json::parse(batches.out())["ops"], 1920);
  Process plain({"plain-region", daemon.address(), "write", "600K", "1", "500ms"});
  ASSERT_EQ(plain.wait(), 0) << plain.err();
  if (GetParam() == "rdma") {
    const auto count = [](const std::string& log, const std::string& what) {
      std::smatch found;
      return std::regex_search(log, found, std::regex("(\\d+) " + what)) ? std::stoi(found[1]) : -1;
    };
    EXPECT_THAT(count(batches.err(), "doorbells"), testing::AllOf(testing::Gt(0), testing::Le(90)));
    // A bounce buffer for each of the three pieces, and the byte that confirms a write
    EXPECT_THAT(count(plain.err(), "registrations"),
                testing::AllOf(testing::Gt(0), testing::Le(4)));
  }
}

class Batches : public testing::TestWithParam<Words> {};

INSTANTIATE_TEST_SUITE_P(Every, Batches, testing::Values(kOnSock, kOnShm),
                         [](const auto& each) { return each.param == kOnShm ? "shm" : "sock"; });

TEST_P(Batches, AllRangesAreCheckedBeforeAnyByteMoves) {
  const Daemon daemon(GetParam(), kRegions);
  const RegionClient client = daemon.client();
  const Region region = client.open("r");
  std::string text = "text";
  char outside = 0;
  const Map map(std::as_writable_bytes(std::span(text)));
  const auto with = [&](const Range& last) {
    return std::vector<Range>{{0, text.data(), 4}, last};
  };
  const auto spaced = [&](std::size_t count, std::uint64_t stride, std::size_t buf_stride) {
    return Strided{0, text.data(), 1, count, stride, buf_stride};
  };
  expect_error([&] { region.write(with({kSize - 3, text.data(), 4})); }, ZAP_ERR_REMOTE_LEN,
               "range 1: 4 bytes at offset 1048573 lie outside 'r'");
  expect_error([&] { region.read(with({UINT64_MAX, text.data(), 2})); }, ZAP_ERR_REMOTE_LEN,
               "range 1");
  expect_error([&] { region.write(with({0, nullptr, 1})); }, ZAP_ERR_PARAMETER,
               "range 1: the buffer is NULL");
  expect_error([&] { region.write(map, with({0, &outside, 1})).get(); }, ZAP_ERR_LOCAL_LEN,
               "range 1");
  expect_error([&] { region.write(map, spaced(5, 1, 1)).get(); }, ZAP_ERR_LOCAL_LEN, "range 4");
  expect_error([&] { region.write(spaced(3, std::uint64_t{1} << 63, 1)); }, ZAP_ERR_REMOTE_LEN,
               "no region");
  expect_error([&] { region.write(spaced(3, 1, SIZE_MAX / 2)); }, ZAP_ERR_PARAMETER, "no buffer");
  expect_error([&] { region.write(map, spaced(ZAP_MAX_ASYNC_RANGES + 1, 1, 1)).get(); },
               ZAP_ERR_PARAMETER, "at most 1048576 ranges");
  expect_error([&] { client.open("r", Access::kRead).write(with({})); }, ZAP_ERR_REMOTE_PERMISSION,
               "only to read");
  EXPECT_EQ(zap_region_readv(region.get(), nullptr, 1), ZAP_ERR_PARAMETER);
  EXPECT_EQ(zap_region_read_strided(region.get(), nullptr), ZAP_ERR_PARAMETER);
  EXPECT_EQ(text, "text");
  EXPECT_EQ(read_text(region, 0, 4), std::string(4, 0));
}

TEST_P(Batches, TheyGoOnAfterARestartAndReportWhatACrashHasLost) {
  Daemon daemon(GetParam(), kRegions);
  const RegionClient client = daemon.client();
  const Region region = client.open("r");
  std::string model(kSize, 0);
  const Batch batch(2000, 1);
  const Batch found(2000, 2);
  region.sync();
  daemon.restart();
  region.write(batch.ranges);
  batch.apply_to(model);
  daemon.restart();
  region.read(found.map, found.ranges).get();
  EXPECT_TRUE(found.matches(model));

  region.write(found.ranges);
  daemon.restart(SIGKILL);
  expect_error([&] { region.read(found.ranges); }, ZAP_ERR_FLUSH, "what was written");
  expect_error([&] { region.write(found.ranges); }, ZAP_ERR_FLUSH, "what was written");
  region.write(found.ranges);
}

TEST(LostLink, ABatchThatIsCutShortIsSentAgain) {
  const Daemon daemon(kOnSock, kRegions);
  Relay relay(daemon.address());
  const RegionClient client(relay.address(), {.timeout = kPatience});
  const Region region = client.open("r");
  std::string model(kSize, 0);
  unsigned seed = 0;
  for (const Relay::Cut when : {Relay::Cut::kAtNextRequest, Relay::Cut::kAtNextReply}) {
    for (const bool blocks : {true, false}) {
      const Batch batch(6000, ++seed);
      const Batch found(6000, ++seed);
      relay.cut(when);
      blocks ? region.write(batch.ranges) : region.write(batch.map, batch.ranges).get();
      batch.apply_to(model);
      relay.cut(when);
      blocks ? region.read(found.ranges) : region.read(found.map, found.ranges).get();
      EXPECT_TRUE(found.matches(model));
    }
  }
}

}  // namespace
}  // namespace libzap::test
