// Writers and readers of a versioned region move only the blocks that have changed.
#include <random>

#include "test/service/raw_client.hpp"
#include "test/service/relay.hpp"

namespace libzap::test {
namespace {

using region::kBlockSize;

const std::string kValue = "regions: {name: v, size: 16M, versioned: true}\n";

std::span<std::byte> room_in(std::string& text) { return std::as_writable_bytes(std::span(text)); }

using Spans = std::vector<std::pair<std::uint64_t, std::size_t>>;  // offsets and lengths

Spans spans_of(std::span<const Range> ranges) {
  Spans spans;
  for (const Range& range : ranges) {
    spans.emplace_back(range.offset, range.len);
  }
  return spans;
}

// Edits a region at random in every way, beside a string that says what it must hold.
class RandomEdits {
 public:
  static constexpr std::size_t kSize = 6 * kBlockSize + 100;

  RandomEdits(const RegionClient& client, unsigned seed)
      : random_(seed),
        region_(client.open("v")),
        on_shm_(client.address().starts_with("shm")),
        changes_parts_(seed % 2 == 0) {
    for (std::size_t index = 0; index < ranges_.size(); ++index) {
      const std::size_t offset = any_place(3 * kBlockSize);
      parts_[index].resize(any_place(3 * kBlockSize - offset));
      ranges_[index] = {offset, parts_[index].data(), parts_[index].size()};
    }
    ranges_copy_ = std::make_unique<RegionCopy>(
        ranges_, changes_parts_ ? RegionCopy::Content::kChanging : RegionCopy::Content::kBlank);
  }

  void step() {
    using Step = void (RandomEdits::*)();
    constexpr std::array<Step, 6> kSteps{&RandomEdits::store,          &RandomEdits::edit_draft,
                                         &RandomEdits::hold,           &RandomEdits::refresh_whole,
                                         &RandomEdits::refresh_ranges, &RandomEdits::load};
    (this->*kSteps.at(random_() % kSteps.size()))();
  }

 private:
  // From 0 to `most`, and often at the edge of a block.
  std::size_t any_place(std::size_t most) {
    const std::size_t place = random_() % (most + 1);
    return random_() % 2 == 0 ? place
                              : std::min(most, place / kBlockSize * kBlockSize + random_() % 2);
  }

  // There are few kinds of content, so that blocks often go back to what they were.
  std::string any_content(std::size_t offset, std::size_t length) {
    return contents_.at(random_() % contents_.size()).substr(offset, length);
  }

  void store() {
    model_.resize(random_() % 2 == 0 ? model_.size() : any_place(kSize));
    const std::size_t offset = any_place(model_.size());
    const std::string content = any_content(offset, any_place(model_.size() - offset));
    model_.replace(offset, content.size(), content);
    const std::size_t cut = any_place(model_.size());
    const std::size_t next = cut + any_place(model_.size() - cut);
    region_.store_pieces(std::array{iovec{model_.data(), cut}, iovec{&model_[cut], next - cut},
                                    iovec{&model_[next], model_.size() - next}});
  }

  void write_somehow(Region& draft, std::string& expected) {
    const std::size_t offset = any_place(kSize - 8);
    std::string content = any_content(offset, any_place(std::min(kSize - offset, 2 * kBlockSize)));
    const unsigned way = random_() % 5;
    if (way == 0 && on_shm_) {
      std::ranges::copy(room_in(content),
                        draft.map().begin() + static_cast<std::ptrdiff_t>(offset));
    } else if (way == 1 && !content.empty()) {
      const Map map(room_in(content));
      draft.write(offset, map, room_in(content)).get();
    } else if (way == 2) {
      draft.write(draft.diff(offset, room_in(content)));
    } else if (way == 3) {
      const std::size_t word = offset / 8 * 8;
      const std::uint64_t sum = draft.fetch_add(word, 1) + 1;
      expected.replace(word, 8, reinterpret_cast<const char*>(&sum), 8);
      return;
    } else {
      write_text(draft, offset, content);
    }
    expected.replace(offset, content.size(), content);
  }

  void edit_draft() {
    Region draft = region_.draft();
    std::string expected = model_ + std::string(kSize - model_.size(), '\0');
    ASSERT_TRUE(read_text(draft, 0, draft.size()) == expected);
    for (unsigned writes = random_() % 4; writes > 0; --writes) {
      write_somehow(draft, expected);
    }
    if (random_() % 8 != 0) {
      model_ = expected.substr(0, random_() % 2 == 0 ? model_.size() : any_place(kSize));
      draft.commit(model_.size());
    }
  }

  void hold() {
    auto& held = holds_.at(random_() % holds_.size());
    if (held) {
      std::string guess = any_content(0, held->second.size());
      held->first.read(held->first.diff(0, room_in(guess)));
      ASSERT_TRUE(guess == held->second);
      checked_[any_place(kSize - 1)] = '!';
      held->first.refresh(checked_copy_);
      ASSERT_TRUE(checked_.starts_with(held->second));
    }
    held.emplace(region_.hold().first, model_);
  }

  void refresh_whole() {
    if (!whole_copy_ || random_() % 8 == 0) {
      whole_copy_.emplace(room_in(whole_), random_() % 2 == 0 ? RegionCopy::Content::kFilled
                                                              : RegionCopy::Content::kBlank);
    }
    std::string patched = whole_;
    ASSERT_EQ(region_.refresh(*whole_copy_).length, model_.size());
    ASSERT_TRUE(whole_.starts_with(model_));
    for (const Range& change : whole_copy_->changes()) {
      patched.replace(change.offset, change.len, static_cast<const char*>(change.buf), change.len);
    }
    ASSERT_TRUE(patched == whole_);
  }

  void refresh_ranges() {
    const auto lies_outside = [&](const Range& range) {
      return range.len > 0 && range.offset + range.len > model_.size();
    };
    if (std::ranges::any_of(ranges_, lies_outside)) {
      expect_error([&] { region_.refresh(*ranges_copy_); }, ZAP_ERR_REMOTE_LEN, "has only");
      return;
    }
    if (std::string& part = parts_.at(random_() % parts_.size()); changes_parts_ && !part.empty()) {
      part[any_place(part.size() - 1)] = '!';
    }
    region_.refresh(*ranges_copy_);
    for (std::size_t index = 0; index < ranges_.size(); ++index) {
      const std::string& part = parts_[index];
      ASSERT_TRUE(part.empty() || part == model_.substr(ranges_[index].offset, part.size()));
    }
  }

  void load() { ASSERT_TRUE(load_text(region_) == model_); }

  std::mt19937 random_;
  Region region_;
  const bool on_shm_;
  const bool changes_parts_;
  const std::array<std::string, 3> contents_{std::string(kSize, '\0'), noise(kSize, 1),
                                             noise(kSize, 2)};
  std::string model_ = load_text(region_);
  std::array<std::optional<std::pair<Region, std::string>>, 2> holds_;
  std::string whole_ = std::string(kSize, '?');
  std::optional<RegionCopy> whole_copy_;
  std::string checked_ = whole_;
  RegionCopy checked_copy_{room_in(checked_), RegionCopy::Content::kChanging};
  std::array<std::string, 3> parts_;
  std::array<Range, 3> ranges_{};
  std::unique_ptr<RegionCopy> ranges_copy_;
};

TEST_P(Regions, RandomEditsHoldsAndRefreshesGiveTheBytesOfAPlainModel) {
  const Daemon daemon({any_port()}, fmt::format("regions: {{name: v, size: {}, versioned: true}}",
                                                RandomEdits::kSize));
  const RegionClient client = daemon.client();
  const std::string seeds = variable("ZAP_TEST_SEEDS");
  for (unsigned seed = 1; seed <= (seeds.empty() ? 2 : std::stoul(seeds)); ++seed) {
    RandomEdits edits(client, seed);
    for (int step = 0; step < 100; ++step) {
      ASSERT_NO_FATAL_FAILURE(edits.step()) << "seed " << seed << ", step " << step;
    }
  }
}

TEST(Changes, ADraftStartsAsTheCurrentVersionAndThenZeros) {
  const Daemon daemon(kOnSock, kValue);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  store_text(region, "AAAAAA");
  store_text(region, "BBBB");
  Region draft = region.draft();
  write_text(draft, 0, "c");
  draft.commit(6);
  EXPECT_EQ(load_text(region), std::string("cBBB\0\0", 6));
}

TEST(Changes, AStoreADraftAndARefreshMoveLittleMoreThanTheChangedBlocks) {
  const Daemon daemon(kOnSock, kValue);
  const Relay link(daemon.address());
  const RegionClient client(link.address());
  Region region = client.open("v");
  std::string value = noise(8 * kMiB);
  std::string found(value.size(), '?');
  RegionCopy copy(room_in(found));
  EXPECT_GT(link.bytes_during([&] { store_text(region, value); }), value.size());
  region.refresh(copy);
  EXPECT_EQ(spans_of(copy.changes()), (Spans{{0, value.size()}}));

  value.replace(kMiB - 1, 2, "xy").back() = 'z';
  EXPECT_LT(link.bytes_during([&] { store_text(region, value); }), 4 * kBlockSize);
  EXPECT_LT(link.bytes_during([&] { region.refresh(copy); }), 4 * kBlockSize);
  EXPECT_TRUE(found == value);
  EXPECT_EQ(spans_of(copy.changes()),
            (Spans{{kMiB - kBlockSize, 2 * kBlockSize}, {value.size() - kBlockSize, kBlockSize}}));
  EXPECT_EQ(copy.moved_bytes(), value.size() + 3 * kBlockSize);

  EXPECT_LT(link.bytes_during([&] { region.refresh(copy); }), 200U);
  EXPECT_THAT(copy.changes(), testing::IsEmpty());
  RegionCopy from_a_file(room_in(found), RegionCopy::Content::kFilled);
  EXPECT_LT(link.bytes_during([&] { region.refresh(from_a_file); }), 4 * kKiB);
}

TEST(Changes, ACopyOfRangesGetsOnlyThoseOfItsBytesWhoseBlocksHaveChanged) {
  const Daemon daemon(kOnSock, kValue);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  std::string value = noise(kMiB);
  store_text(region, value);
  std::string rows(20, '?');
  const std::array ranges{Range{500'000, rows.data(), 10}, Range{kBlockSize - 4, &rows[10], 10}};
  RegionCopy copy(ranges);
  region.refresh(copy);
  store_text(region, value.replace(kBlockSize, 3, "new").replace(900'000, 3, "far"));
  region.refresh(copy);
  EXPECT_EQ(rows, value.substr(500'000, 10) + value.substr(kBlockSize - 4, 10));
  EXPECT_EQ(spans_of(copy.changes()), (Spans{{kBlockSize, 6}}));
  EXPECT_EQ(copy.moved_bytes(), 26U);

  expect_error([&] { copy.move_to(room_in(rows)); }, ZAP_ERR_PARAMETER, "cannot move");
  const std::array overlapping{ranges[0], Range{0, &rows[9], 2}};
  expect_error([&] { const RegionCopy refused(overlapping); }, ZAP_ERR_PARAMETER, "overlap");
  expect_error([&] { client.open("default").refresh(copy); }, ZAP_ERR_PARAMETER, "not versioned");
  expect_error([&] { std::ignore = region.diff(0, {}); }, ZAP_ERR_PARAMETER, "not a hold");
}

TEST(Changes, ACopyThatIsTooSmallKeepsWhatItHasWhenItMoves) {
  const Daemon daemon(kOnShm, kValue);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  store_text(region, noise(kMiB));
  std::string found(kMiB, '?');
  RegionCopy copy(room_in(found));
  region.refresh(copy);
  store_text(region, noise(kMiB) + "more");
  RegionVersion version{};
  EXPECT_EQ(zap_region_refresh(region.get(), copy.get(), &version), ZAP_ERR_LOCAL_LEN);
  found.resize(version.length);
  copy.move_to(room_in(found));
  region.refresh(copy);
  EXPECT_TRUE(found == noise(kMiB) + "more");
  EXPECT_EQ(spans_of(copy.changes()), (Spans{{kMiB, 4}}));
}

// A refresh that goes on only while the test drives it.
struct SlowReader {
  explicit SlowReader(const Daemon& daemon) : client(daemon.address(), {.group = group}) {
    const auto done = [](zap_err_t result, void* self) {
      static_cast<SlowReader*>(self)->status = result;
    };
    must(zap_region_refresh_async(region.get(), copy.get(), &version, done, this));
    while (copy.moved_bytes() == 0) {
      group.progress();
    }
  }

  zap_err_t finish() {
    while (!status) {
      group.progress();
    }
    return *status;
  }

  Group group = Group::passive();
  std::string found = std::string(16 * kMiB, '?');
  RegionCopy copy{room_in(found)};
  RegionVersion version{};
  std::optional<zap_err_t> status;
  RegionClient client;
  Region region = client.open("v");
};

TEST(Changes, AReaderThatIsOvertakenMovesALargeValueOnce) {
  const Daemon daemon(kOnSock, kValue);
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  const std::string first(16 * kMiB, 'a');
  store_text(region, first);
  SlowReader reader(daemon);
  expect_error([&] { region.refresh(reader.copy); }, ZAP_ERR_BUSY, "under way");
  for (const char letter : {'b', 'c', 'd'}) {
    store_text(region, std::string(16 * kMiB, letter));
  }
  EXPECT_EQ(reader.finish(), ZAP_ERR_OK);
  EXPECT_TRUE(reader.found == first);
  EXPECT_EQ(reader.copy.moved_bytes(), first.size());
}

TEST(Changes, AtTheMemoryLimitAReaderYieldsToWritersAndKeepsTheBlocksThatStillMatch) {
  const Daemon daemon(kOnSock, kValue + "limits: {memory: 33M}");
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  std::string value(16 * kMiB, 'a');
  store_text(region, value);
  SlowReader reader(daemon);
  for (const char letter : {'b', 'c', 'd'}) {
    value.front() = value.back() = letter;
    store_text(region, value);
  }
  EXPECT_EQ(reader.finish(), ZAP_ERR_OK);
  EXPECT_EQ(reader.version.generation, 4U);
  EXPECT_TRUE(reader.found == value);
  EXPECT_LE(reader.copy.moved_bytes(), value.size() + 2 * kBlockSize);
}

TEST(Changes, ARefreshThatFailsMidwayIsMadeGoodByTheNext) {
  Daemon daemon(kOnSock, "state_dir: s\nregions: {name: v, size: 16M, versioned: on, persist: on}");
  const RegionClient client = daemon.client();
  Region region = client.open("v");
  store_text(region, std::string(16 * kMiB, 'a'));
  region.sync();
  store_text(region, std::string(16 * kMiB, 'b'));
  SlowReader reader(daemon);
  daemon.restart(SIGKILL);
  EXPECT_EQ(reader.finish(), ZAP_ERR_FLUSH);
  reader.region.refresh(reader.copy);
  EXPECT_TRUE(reader.found == std::string(16 * kMiB, 'a'));
}

// The read that is ahead of the call takes over twice the client's timeout.
TEST(Changes, ACallThatWaitsBehindALongTransferOnASlowLinkDoesNotTimeOut) {
  const Daemon daemon(kOnSock, "regions: {name: r, size: 32M}");
  Relay link(daemon.address());
  const RegionClient client(link.address(), {.timeout = 2s});
  const Region region = client.open("r");
  std::string found(32 * kMiB, '?');
  const Map map(room_in(found));
  link.set_slow(true);
  Future<void> reading = region.read(0, map, room_in(found));
  EXPECT_EQ(client.stat("r").size, found.size());
  reading.get();
}

TEST_P(Regions, ZapctlWritesAndReadsOnlyWhatDiffers) {
  const Daemon daemon({any_port()}, kValue);
  std::string value = noise(9 * kMiB + 5);
  const std::string copy = daemon.path("copy");
  const auto moved_by = [&](const Words& words) { return daemon.ask(words)["moved_bytes"]; };
  EXPECT_EQ(moved_by({"write", "v", daemon.put("file", value)}), value.size());
  EXPECT_EQ(moved_by({"read", "v", "-o", copy}), value.size());
  value.replace(kMiB, 3, "new").back() = 'z';
  EXPECT_EQ(moved_by({"write", "v", daemon.put("file", value)}), kBlockSize + 5);
  EXPECT_EQ(moved_by({"read", "v", "-o", copy}), kBlockSize + 5);
  EXPECT_TRUE(slurp(copy) == value);
}

TEST(Changes, ZapctlPatchesAVersionAtAnOffsetAndReadsOverAnyFile) {
  const Daemon daemon(kOnSock, kValue);
  std::string value = noise(3 * kMiB);
  const std::string file = daemon.put("file", value);
  expect_success(daemon.ctl({"write", "v", file}));
  EXPECT_EQ(json::parse(expect_success(in_shell(
                "cat " + file + " | \"$@\"", daemon.ctl({"write", "v", "--json"}))))["moved_bytes"],
            0);
  for (const std::size_t offset : {std::size_t{0}, kMiB - 2, 3 * kMiB - 2, 3 * kMiB + 100}) {
    expect_success(daemon.ctl(
        {"write", "v", daemon.put("patch", "patch"), "--offset", std::to_string(offset)}));
    value.resize(std::max(value.size(), offset + 5));
    value.replace(offset, 5, "patch");
  }
  for (const std::string& before : {std::string(), value.substr(0, 100'000), value + value}) {
    expect_success(daemon.ctl({"read", "v", "-o", daemon.put("copy", before)}));
    EXPECT_TRUE(slurp(daemon.path("copy")) == value);
  }
  const Words part{"read", "v", "-o", daemon.path("copy"), "--offset", "100"};
  expect_success(daemon.ctl(part));
  EXPECT_EQ(daemon.ask(part)["moved_bytes"], kBlockSize - 100);
  EXPECT_TRUE(slurp(daemon.path("copy")) == value.substr(100));
}

TEST(OtherRelease, TheDaemonRefusesItsClientByName) {
  const Daemon daemon(kOnSock);
  region::Hello hello = RawClient::hello("");
  hello.version = 1;
  expect_error([&] { RawClient(daemon.address()).call(region::Method::kHello, encode(hello)); },
               ZAP_ERR_REMOTE_PERMISSION, "speaks version 1 of the region protocol");
}

}  // namespace
}  // namespace libzap::test
