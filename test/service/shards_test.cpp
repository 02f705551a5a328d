// Raw regions that are spread over several members.
#include <random>

#include "protocol/cluster.hpp"
#include "test/service/cluster.hpp"

namespace libzap::test {
namespace {

using region::kStripeSize;

TEST(Shards, EachByteHasOnePlaceAndTheShardsHaveNoOthers) {
  for (const std::uint64_t shards : {2U, 3U, 7U}) {
    for (const std::uint64_t size : {7 * kStripeSize, 8 * kStripeSize + 1, 23 * kStripeSize - 5}) {
      std::vector<std::uint64_t> filled(shards);
      for (std::uint64_t offset = 0; offset < size; offset += kStripeSize) {
        const region::ShardOffset place = region::place_in_shards(offset, shards);
        EXPECT_EQ(place.offset, filled.at(place.shard));
        filled.at(place.shard) += std::min(kStripeSize, size - offset);
      }
      for (std::size_t shard = 0; shard < shards; ++shard) {
        EXPECT_EQ(region::size_of_shard(size, shards, shard), filled[shard]);
      }
    }
  }
}

class ShardsOver : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Each, ShardsOver, testing::Values("sock", "shm"),
                         [](const auto& each) { return each.param; });

TEST_P(ShardsOver, ARegionLargerThanAnyMemberBehavesAsOneArray) {
  constexpr std::size_t kSize = 9 * kMiB + 123;
  TestCluster cluster(
      {.yaml = "limits: {memory: 5MiB}", .addresses = GetParam() == "shm" ? kOnShm : kOnSock});
  const RegionClient client = cluster.client();
  client.create("wide", kSize, {.shards = 3});
  Region region = client.open("wide");
  EXPECT_EQ(region.size(), kSize);
  EXPECT_EQ(client.stat("wide").size, kSize);
  EXPECT_EQ(client.list().back().size, kSize);
  std::string model = varied_text(kSize);
  write_text(region, 0, model);

  // The asynchronous writes overlap, and so show any that overtakes another.
  std::string source = varied_text(kMiB, 1);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(source));
  const Map map(bytes);
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the same in each run
  std::vector<Future<void>> writes;
  for (int round = 0; round < 200; ++round) {
    const std::size_t length = 1 + random() % (round % 2 == 0 ? 100 : 200'000);
    const std::size_t from = random() % (source.size() - length);
    const std::size_t offset = kSize - length - random() % 300'000;
    writes.push_back(region.write(offset, map, bytes.subspan(from, length)));
    model.replace(offset, length, source, from, length);
  }
  EXPECT_TRUE(read_text(region, 0, kSize) == model);
  std::ranges::for_each(writes, [](Future<void>& write) { write.get(); });

  std::string column(100 * 7, '?');
  region.read(Strided{kStripeSize - 3, column.data(), 7, 100, kStripeSize, 0});
  for (std::size_t row = 0; row < 100; ++row) {
    EXPECT_EQ(column.substr(row * 7, 7), model.substr((row + 1) * kStripeSize - 3, 7));
  }
  write_text(region, 4 * kStripeSize + 8, std::string(8, '\0'));
  region.fetch_add(4 * kStripeSize + 8, 5);
  EXPECT_EQ(region.compare_swap(4 * kStripeSize + 8, 5, 6), 5);
  expect_error([&] { read_text(region, kSize - 1, 2); }, ZAP_ERR_REMOTE_LEN,
               fmt::format("which has {} bytes", kSize));
  expect_error([&] { write_text(client.open("wide", Access::kRead), kStripeSize, "x"); },
               ZAP_ERR_REMOTE_PERMISSION, "opened only to read");

  client.backup("wide", cluster["a"].path("backup"));
  const Daemon single(kOnSock);
  single.client().restore(cluster["a"].path("backup"));
  EXPECT_TRUE(read_text(single.client().open("wide"), 0, kSize) == read_text(region, 0, kSize));
}

TEST_P(ShardsOver, ALostShardIsAnErrorThatNamesItsMember) {
  TestCluster cluster({.addresses = GetParam() == "shm" ? kOnShm : kOnSock});
  cluster.client().create("wide", kMiB, {.shards = 3});
  const RegionClient client = cluster.client(2s);
  const Region region = client.open("wide");
  write_text(region, 0, std::string(kMiB, 'x'));
  const std::string member = client.stat("wide").members.at(1);
  cluster[member].stop();
  expect_error([&] { read_text(region, 0, kMiB); }, ZAP_ERR_HOST_UNREACHABLE,
               "shard 1 of 'wide' is on the member '" + member + "', which is away");
  cluster[member].start();
  const std::string cause = "shard 1 of 'wide' was lost at a restart of the member '" + member;
  expect_error([&] { read_text(region, kStripeSize, 1); }, ZAP_ERR_REMOTE_MAP, cause);
  expect_error([&] { std::ignore = client.open("wide"); }, ZAP_ERR_REMOTE_MAP, cause);
  EXPECT_EQ(read_text(region, 2 * kStripeSize, 1), "x");
  cluster.client().remove("wide");
  cluster.client().create("wide", kMiB, {.shards = 3});
}

}  // namespace
}  // namespace libzap::test
