// Copies and pointers on shm, while their memory stops being the region's.
#include <sys/mman.h>

#include <future>
#include <thread>

#include "support/shared_memory.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

constexpr std::size_t kSize = 512 * kKiB;

std::string config(const std::string& guests = "guest") {
  return "state_dir: state\nauth: {keys: {boss: boss.key, guest: guest.key}, admins: boss}\n"
         "regions:\n- {name: kept, size: 512K, persist: true, read: [" +
         guests +
         "]}\n"
         "- {name: fleeting, size: 512K, read: [" +
         guests +
         "]}\n"
         "- {name: v, size: 4K, versioned: true, read: [" +
         guests + "]}";
}

void move_region(Daemon& daemon, const std::string& name) {
  daemon.reload(config());
  std::ignore = daemon.client("guest").open(name, Access::kRead);
  daemon.reload(config(""), "moving '" + name + "'");
}

// A buffer that suspends whoever first touches its middle, as SIGSTOP could.
class TrappedBuffer : Immovable {
 public:
  explicit TrappedBuffer(char content)
      : pages_(mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               kSize) {
    std::memset(pages_.data(), content, kSize);
    caught = released = false;
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) {
      for (caught = true; !released;) {
        usleep(1000);
      }
    };
    sigaction(SIGSEGV, &action, &before_);
    mprotect(pages_.data() + kSize / 2, getpagesize(), PROT_NONE);
  }
  ~TrappedBuffer() { sigaction(SIGSEGV, &before_, nullptr); }

  // Runs `event` while `copy` is suspended.
  void interrupt(const std::function<void()>& copy, const std::function<void()>& event) const {
    auto copying = std::async(std::launch::async, copy);
    EXPECT_NO_THROW({
      wait_for([] { return caught.load(); }, "the copy");
      event();
    });
    mprotect(pages_.data() + kSize / 2, getpagesize(), PROT_READ | PROT_WRITE);
    released = true;
    copying.get();
  }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return std::as_writable_bytes(std::span(pages_.data(), kSize));
  }
  [[nodiscard]] bool is_all(char content) const {
    return std::string(pages_.data(), pages_.data() + kSize) == std::string(kSize, content);
  }

 private:
  static inline std::atomic<bool> caught;
  static inline std::atomic<bool> released;
  Mapping pages_;
  struct sigaction before_{};
};

class DirectMemory : public testing::Test {
 protected:
  DirectMemory() { boss_.open("kept").sync(); }

  [[nodiscard]] std::string content(const std::string& name) const {
    return read_text(boss_.open(name), 0, kSize);
  }

  Daemon daemon_{kOnShm, config()};
  RegionClient boss_ = daemon_.client("boss");
  Group group_ = Group::passive();
  RegionClient passive_{daemon_.address(), {group_, "boss", daemon_.path("boss.key"), kPatience}};
};

class Upheaval : public DirectMemory, public testing::WithParamInterface<std::string> {
 protected:
  void happen() {
    if (GetParam() == "move") {
      move_region(daemon_, "kept");
    } else {
      daemon_.restart(GetParam() == "crash" ? SIGKILL : SIGTERM);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Every, Upheaval, testing::Values("move", "restart", "crash"),
                         [](const auto& each) { return each.param; });

TEST_P(Upheaval, ASuspendedWriteIsDoneAgain) {
  const Region region = passive_.open("kept");
  const TrappedBuffer buffer('B');
  buffer.interrupt([&] { region.write(0, buffer.bytes()); }, [&] { happen(); });
  region.sync();
  EXPECT_TRUE(content("kept") == std::string(kSize, 'B'));
}

TEST_P(Upheaval, ASuspendedReadIsDoneAgain) {
  const Region region = passive_.open("kept");
  const TrappedBuffer buffer('?');
  buffer.interrupt([&] { region.read(0, buffer.bytes()); },
                   [&] {
                     happen();
                     write_text(boss_.open("kept"), 0, std::string(kSize, 'N'));
                   });
  EXPECT_TRUE(buffer.is_all('N'));
}

TEST_F(DirectMemory, AThreadThatIsSuspendedInACopyHoldsUpNoOtherOnItsHandle) {
  Region region = boss_.open("kept");
  const TrappedBuffer buffer('B');
  buffer.interrupt([&] { region.read(0, buffer.bytes()); },
                   [&] {
                     write_text(region, kSize - 16, "other");
                     EXPECT_EQ(read_text(region, kSize - 16, 5), "other");
                     EXPECT_EQ(region.fetch_add(kSize - 8, 1), 0U);
                   });
}

TEST_F(DirectMemory, AdditionsFromSeveralThreadsAreEachMadeOnceAcrossMoves) {
  Region region = boss_.open("kept");
  std::atomic<bool> stopping = false;
  const auto add = [&] {
    std::uint64_t count = 0;
    for (; !stopping; ++count) {
      region.fetch_add(0, 1);
    }
    return count;
  };
  std::array adders{std::async(std::launch::async, add), std::async(std::launch::async, add)};
  EXPECT_NO_THROW({
    move_region(daemon_, "kept");
    move_region(daemon_, "kept");
  });
  stopping = true;
  const std::uint64_t made = adders[0].get() + adders[1].get();
  EXPECT_EQ(region.fetch_add(0, 0), made);
}

// Nothing drives the group in between, so it has not heard from its socket.
TEST_P(Upheaval, AnAtomicInAPassiveGroupNeverLandsInMemoryThatIsNoLongerTheRegions) {
  Region region = passive_.open("kept");
  region.fetch_add(0, 1);
  region.sync();
  happen();
  std::uint64_t previous = 0;
  const zap_err_t status = zap_region_fetch_add(region.get(), 0, 1, &previous);
  EXPECT_THAT(status, testing::AnyOf(ZAP_ERR_OK, ZAP_ERR_FLUSH));
  EXPECT_EQ(boss_.open("kept").fetch_add(0, 0), status == ZAP_ERR_OK ? 2U : 1U);
}

TEST_P(Upheaval, APointerFollowsItsRegionWithoutACallAndTheNextCallReportsItsStores) {
  const RegionClient client = daemon_.client("boss");
  const Region writer = client.open("kept");
  const Region reader = client.open("kept", Access::kRead);
  const std::span<std::byte> memory = writer.map();
  const volatile std::byte* shown = reader.map().data();
  happen();
  write_text(boss_.open("kept"), 0, "n");
  const volatile std::byte* first = memory.data();
  wait_for([&] { return *first == std::byte{'n'} && *shown == std::byte{'n'}; }, "the pointers");

  expect_error([&] { read_text(writer, 0, 1); }, ZAP_ERR_FLUSH, "may have been lost");
  EXPECT_EQ(writer.map().data(), memory.data());
  memory[1] = std::byte{'s'};
  if (GetParam() == "crash") {
    expect_error([&] { read_text(reader, 0, 2); }, ZAP_ERR_FLUSH, "what was read");
  }
  EXPECT_EQ(read_text(reader, 0, 2), "ns");
}

TEST_F(DirectMemory, StoresToARegionThatIsNotPersistentAreReportedToo) {
  const Region region = passive_.open("fleeting");
  const std::span<std::byte> memory = region.map();
  move_region(daemon_, "fleeting");
  memory[0] = std::byte{'l'};
  expect_error([&] { write_text(region, 1, "w"); }, ZAP_ERR_FLUSH, "may have been lost");
  memory[0] = std::byte{'k'};
  EXPECT_EQ(content("fleeting")[0], 'k');

  daemon_.restart();
  expect_error([&] { read_text(region, 0, 1); }, ZAP_ERR_REMOTE_MAP, "made anew");
  EXPECT_EQ(memory[0], std::byte{'k'});
}

TEST(Pointer, OneThatCannotFollowOverAnotherTransportFailsEveryCall) {
  Daemon daemon(kOnShm + kOnSock, "state_dir: state\nregions: {name: r, size: 4K, persist: on}");
  const RegionClient client({daemon.address(0), daemon.address(1)}, {.timeout = kPatience});
  const Region region = client.open("r");
  std::ignore = region.map();
  daemon.stop();
  const Process narrower({"zapd", "-c", daemon.path("zapd.yaml"), "-x", daemon.address(1)});
  for (int count = 0; count < 2; ++count) {
    expect_error([&] { region.sync(); }, ZAP_ERR_FLUSH, "cannot follow");
    expect_error([&] { read_text(region, 0, 1); }, ZAP_ERR_FLUSH, "cannot follow");
  }
}

TEST_F(DirectMemory, AMappedHoldKeepsItsBytesWhateverBecomesOfItsRegionOrItsConnection) {
  boss_.create("made", 100, {.versioned = true});
  const std::vector<std::pair<std::string, std::function<void()>>> events{
      {"made", [&] { boss_.remove("made"); }},
      {"v", [] {}},
      {"v", [&] { move_region(daemon_, "v"); }},
      {"v", [&] { daemon_.restart(); }}};
  for (const auto& [name, event] : events) {
    Region region = boss_.open(name);
    store_text(region, "held");
    auto client = std::make_optional(daemon_.client("boss"));
    const Region held = client->open(name).hold().first;
    const std::span<std::byte> memory = held.map();
    event();
    client.reset();
    wait_for([&] { return json::parse(boss_.status())["connections"] <= 2; }, "the client's end");
    region = boss_.open("v");
    for (const char* text : {"next", "last"}) {
      store_text(region, text);
    }
    EXPECT_EQ(std::string_view(reinterpret_cast<char*>(memory.data()), memory.size()), "held");
  }
}

TEST_F(DirectMemory, AnIdleClientLetsGoOfARemovedRegionUnlessItHasAPointer) {
  const auto mappings = [] {
    const std::string maps = slurp("/proc/self/maps");
    std::size_t count = 0;
    for (std::size_t at = 0; (at = maps.find("zap-alloc", at + 1)) != std::string::npos;) {
      ++count;
    }
    return count;
  };
  const std::size_t before = mappings();
  const RegionClient client = daemon_.client("boss");
  for (const char* name : {"plain", "mapped"}) {
    boss_.create(name, kSize);
  }
  const Region plain = client.open("plain");
  const Region mapped = client.open("mapped");
  const std::span<std::byte> memory = mapped.map();
  memory.back() = std::byte{'m'};
  EXPECT_EQ(mappings(), before + 3);
  for (const char* name : {"plain", "mapped"}) {
    boss_.remove(name);
  }
  wait_for([&] { return mappings() == before + 1; }, "the views to go");
  EXPECT_EQ(memory.back(), std::byte{'m'});
}

}  // namespace
}  // namespace libzap::test
