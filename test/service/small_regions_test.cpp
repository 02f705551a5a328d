// Small regions, which have descriptors and mappings only while they are used.
#include <sys/resource.h>

#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

// It then has memory that peers can reach for 16 small regions at a time.
void limit_descriptors(const Daemon& daemon) {
  const rlimit few{200, 200};
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
}

std::string name_of(std::size_t index) { return fmt::format("r{:04}", index); }

void use_other_regions(const RegionClient& client) {
  for (std::size_t index = 0; index < 40; ++index) {
    client.create(name_of(index), 8);
    write_text(client.open(name_of(index)), 0, "other");
  }
  client.remove_matching("r0*");
}

TEST_P(Regions, HandlesOfMoreSmallRegionsThanThereAreDescriptorsForAllWork) {
  const Daemon daemon({any_port()});
  limit_descriptors(daemon);
  const RegionClient client = daemon.client();
  std::vector<Region> regions;
  for (std::size_t index = 0; index < 90; ++index) {
    const bool versioned = index % 3 != 0;
    client.create(name_of(index), 4096, {.versioned = versioned});
    Region& region = regions.emplace_back(client.open(name_of(index)));
    if (versioned) {
      store_text(region, name_of(index));
    } else {
      write_text(region, 0, name_of(index));
    }
  }
  for (std::size_t index = 0; index < 12; ++index) {
    Region& region = regions[index];
    if (index % 3 != 0) {
      EXPECT_EQ(load_text(region), name_of(index));
      EXPECT_EQ(store_text(region, "next"), 2U);
    } else {
      EXPECT_EQ(region.fetch_add(8, 1), 0U);
      EXPECT_EQ(read_text(region, 0, 5), name_of(index));
    }
  }
}

TEST(SmallRegions, ThousandsAreListedInOrderAndSurviveARestartInPlace) {
  constexpr std::size_t kCount = 3 * region::kPageLength - 1;
  const Daemon daemon(kOnShm);
  limit_descriptors(daemon);
  const RegionClient client = daemon.client();
  for (std::size_t index = 0; index < kCount; ++index) {
    client.create(name_of(index), 4096, {.versioned = true});
    if (index % 20 == 0) {
      Region region = client.open(name_of(index));
      store_text(region, name_of(index));
    }
  }
  daemon.restart_in_place();
  const std::vector<RegionInfo> all = client.list();
  ASSERT_EQ(all.size(), kCount + 1);
  for (std::size_t index = 0; index < kCount; index += 10) {
    EXPECT_EQ(all[index + 1].name, name_of(index));
    EXPECT_EQ(load_text(client.open(name_of(index))), index % 20 == 0 ? name_of(index) : "");
  }
  EXPECT_EQ(daemon.ask({"status"})["regions_limit"], 1'000'000);
}

TEST(SmallRegions, OneWithAPointerAHoldOrADraftKeepsItsMemory) {
  const Daemon daemon(kOnShm);
  limit_descriptors(daemon);
  const RegionClient client = daemon.client();
  client.create("raw", 64);
  client.create("value", 64, {.versioned = true});
  const Region raw = client.open("raw");
  const std::span pointer = raw.map();
  Region value = client.open("value");
  store_text(value, "held");
  const Region held = value.hold().first;
  Region draft = value.draft();
  write_text(draft, 0, "new!");
  use_other_regions(client);
  pointer[0] = std::byte{'x'};
  EXPECT_EQ(read_text(daemon.client().open("raw"), 0, 1), "x");
  draft.commit(4);
  EXPECT_EQ(load_text(value), "new!");
  EXPECT_EQ(read_text(held, 0, 4), "held");
}

TEST(SmallRegions, APointerCostsADescriptorOnlyWhileItsRegionIsOpen) {
  const Daemon daemon(kOnShm);
  limit_descriptors(daemon);
  const RegionClient client = daemon.client();
  for (std::size_t index = 0; index < 300; ++index) {
    client.create(name_of(index), 8);
    client.open(name_of(index)).map()[0] = std::byte{'x'};
  }
  std::vector<Region> mapped;
  const auto map_all = [&] {
    for (std::size_t index = 0; index < 300; ++index) {
      EXPECT_EQ(mapped.emplace_back(client.open(name_of(index))).map()[0], std::byte{'x'});
    }
  };
  expect_error(map_all, ZAP_ERR_RESOURCE, "their 100 of the daemon's 200 descriptors");
  expect_success(daemon.ctl({"status"}));
}

TEST(SmallRegions, NoWriteIsLostWhileARegionIsPackedAgainAndAgain) {
  for (const Words& address : {kOnShm, kOnSock}) {
    Daemon daemon(address, "state_dir: state\ncheckpoint_interval: 5ms");
    limit_descriptors(daemon);
    const RegionClient client = daemon.client();
    client.create("counter", 8, {.persist = true});
    Region counter = client.open("counter");
    std::uint64_t added = 0;
    {
      const std::jthread adder([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(50us)) {
          EXPECT_EQ(counter.fetch_add(0, 1), added++);
        }
      });
      for (int round = 0; round < 4; ++round) {
        use_other_regions(client);
      }
    }
    use_other_regions(client);
    daemon.restart();
    EXPECT_EQ(counter.fetch_add(0, 0), added);
  }
}

}  // namespace
}  // namespace libzap::test
