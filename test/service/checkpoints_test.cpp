// A checkpoint writes only what has changed.
#include <random>
#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;
using region::kBlockSize;

// A persistent region "r" of either kind, and what it must hold.
class Checkpoints : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::size_t kSize = kMiB;

  Checkpoints() { save(0, noise(kSize)); }

  [[nodiscard]] Region create() const {
    client_.create("r", kSize, {.persist = true, .versioned = is_versioned()});
    return client_.open("r");
  }

  static bool is_versioned() { return GetParam() == "versioned"; }

  void save(std::size_t offset, const std::string& text) {
    model_.replace(offset, text.size(), text);
    is_versioned() ? void(store_text(region_, model_)) : write_text(region_, offset, text);
    region_.sync();
  }

  static std::string content_of(const Region& region) {
    return is_versioned() ? load_text(region) : read_text(region, 0, kSize);
  }

  [[nodiscard]] std::string file() const { return daemon_.stored("r"); }

  // What a daemon restores from those bytes.
  std::string restored_from(const std::string& bytes) {
    fs::remove_all(other_.path("state"));
    fs::create_directory(other_.path("state"));
    other_.put("state/" + fs::path(file()).filename().string(), bytes);
    other_.start();
    std::string content = content_of(other_.client().open("r"));
    other_.stop(SIGKILL);
    return content;
  }

  Daemon daemon_{kOnShm, "state_dir: state\nmetrics: 127.0.0.1:0"};
  Daemon other_{{}, "listen: shm:localhost:0\nstate_dir: state"};
  RegionClient client_ = daemon_.client();
  Region region_ = create();
  std::string model_;
};
INSTANTIATE_TEST_SUITE_P(Of, Checkpoints, testing::Values("raw", "versioned"),
                         [](const auto& each) { return each.param; });

TEST_P(Checkpoints, ASmallChangeAddsOneBlockAndSurvivesACrash) {
  const std::string before = slurp(file());
  const double written = daemon_.metric("checkpoint_bytes_total");
  save(500'000, "8 bytes.");
  EXPECT_TRUE(slurp(file()).starts_with(before));
  EXPECT_LT(fs::file_size(file()), before.size() + kBlockSize + kKiB);
  EXPECT_EQ(daemon_.metric("checkpoint_bytes_total") - written,
            fs::file_size(file()) - before.size());
  daemon_.restart(SIGKILL);
  save(0, "and more");
  EXPECT_TRUE(slurp(file()).starts_with(before));
  daemon_.restart(SIGKILL);
  EXPECT_TRUE(content_of(region_) == model_);
}

TEST_P(Checkpoints, AnUnchangedRegionIsNotWrittenAndItsHandlesSeeNoLoss) {
  const std::string before = slurp(file());
  const auto written_at = fs::last_write_time(file());
  for (const int signal : {SIGTERM, SIGTERM, SIGKILL, SIGTERM}) {
    EXPECT_TRUE(content_of(region_) == model_);
    if (signal == SIGKILL) {
      region_.sync();
    }
    daemon_.restart(signal);
  }
  region_.sync();
  EXPECT_TRUE(slurp(file()) == before);
  EXPECT_EQ(fs::last_write_time(file()), written_at);
}

TEST_P(Checkpoints, TheOldAndTheNewFileTogetherStayUnderThreeTimesTheRegion) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same in each run
  std::uintmax_t size = fs::file_size(file());
  unsigned compactions = 0;
  for (unsigned round = 0; round < 40; ++round) {
    const std::size_t length = 1 + random() % (round % 10 == 9 ? kSize : kSize / 8);
    save(random() % (kSize - length + 1), noise(length, round));
    const std::uintmax_t before = std::exchange(size, fs::file_size(file()));
    compactions += size <= before ? 1 : 0;
    EXPECT_LT(before + (size <= before ? size : kSize), 3 * kSize);
  }
  EXPECT_GE(compactions, 3U);
  EXPECT_TRUE(restored_from(slurp(file())) == model_);
}

TEST_P(Checkpoints, ACopyThatIsMadeDuringSyncsHasWhatOneOfThemSaved) {
  const std::string path = file();
  std::atomic<unsigned> synced = 0;
  const std::string start = model_;
  const auto mark_of = [](unsigned count) { return fmt::format("{:08}", count); };
  save(kSize - 8, mark_of(0));
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      save(kSize - 8, mark_of(synced + 1));
      ++synced;
    }
  });
  for (int round = 0; round < 5; ++round) {
    wait_for([&, goal = synced + 3] { return synced >= goal; }, "more syncs");
    const unsigned least = synced;
    const std::string content = restored_from(slurp(path));
    EXPECT_TRUE(content.substr(0, kSize - 8) == start.substr(0, kSize - 8));
    EXPECT_GE(content.substr(kSize - 8), mark_of(least));
  }
}

TEST_P(Checkpoints, AnUnfinishedRecordIsLeftOutWithAWarningAndNeverOverwritten) {
  const std::string synced = model_;
  save(0, "unfinished");
  daemon_.stop(SIGKILL);
  fs::resize_file(file(), fs::file_size(file()) - 1);
  std::ifstream being_copied(file());
  const std::string cut = slurp(file());
  daemon_.start();
  EXPECT_THAT(daemon_.process().err(), HasSubstr(file() + "' ends with"));
  region_ = client_.open("r");
  EXPECT_TRUE(content_of(region_) == (model_ = synced));
  save(100, "later");
  EXPECT_TRUE(std::string(std::istreambuf_iterator(being_copied), {}) == cut);
  EXPECT_TRUE(restored_from(slurp(file())) == model_);
}

TEST_P(Checkpoints, ALinkedBackupStaysAsItIsAndAFileThatWasMeddledWithIsMadeAnew) {
  const std::string path = file();
  const std::string backup = slurp(path);
  fs::create_hard_link(path, daemon_.path("backup"));
  save(0, "newer");
  EXPECT_TRUE(slurp(daemon_.path("backup")) == backup);
  const std::array<std::function<void()>, 3> slips{
      [&] { fs::remove(path); }, [&] { fs::resize_file(path, 1000); },
      [&] { fs::rename(daemon_.put("older", backup), path); }};
  for (const auto& slip : slips) {
    slip();
    region_.sync();
    EXPECT_TRUE(restored_from(slurp(path)) == model_);
  }
}

std::string stored_text(int format) {
  std::string text;
  for (int count = 0; count < 7777; ++count) {
    text += fmt::format("format {} ", format);
  }
  return text + "end";
}

TEST(StoredFormats, AVersionOfFormat1OpensAndItsNextCheckpointIsWhole) {
  Daemon daemon({},
                "listen: shm:localhost:0\nstate_dir: state\n"
                "regions: {name: value, size: 100000, versioned: on, persist: on}");
  fs::copy(source_path("test/service/format-1-versioned"), daemon.path("state"));
  const std::string before = slurp(daemon.stored("value"));
  daemon.start();
  daemon.restart();
  const RegionClient client = daemon.client();
  Region region = client.open("value");
  std::string value = stored_text(1);
  EXPECT_TRUE(slurp(daemon.stored("value")) == before);
  EXPECT_EQ(region.peek().generation, 2U);
  EXPECT_TRUE(load_text(region) == value);
  store_text(region, value.replace(value.size() - 3, 3, "END"));
  daemon.restart();
  EXPECT_TRUE(load_text(region) == value);
}

TEST(StoredFormats, ARawRegionOfFormat1StaysAsItIsAndItsSyncHolds) {
  Daemon daemon({}, "listen: shm:localhost:0\nstate_dir: state");
  fs::copy(source_path("test/service/format-1"), daemon.path("state"));
  const std::string before = slurp(daemon.stored("na__ve_1"));
  daemon.start();
  const RegionClient client = daemon.client();
  const Region region = client.open("naïve/1");
  write_text(region, 0, "format 1");
  region.sync();
  daemon.restart(SIGKILL);
  EXPECT_EQ(read_text(region, 0, 8), "format 1");
  daemon.stop();
  EXPECT_EQ(slurp(daemon.stored("na__ve_1")), before);
}

TEST(StoredFormats, BothKindsOfFormat2OpenWithAllTheirRecords) {
  Daemon daemon({}, "listen: shm:localhost:0\nstate_dir: state");
  fs::copy(source_path("test/service/format-2"), daemon.path("state"));
  daemon.start();
  const RegionClient client = daemon.client();
  std::string text = stored_text(2);
  EXPECT_TRUE(read_text(client.open("raw"), 0, 200'000) ==
              text + std::string(200'000 - text.size() - 3, '\0') + "END");
  EXPECT_TRUE(load_text(client.open("value")) == text.replace(text.size() - 3, 3, "END"));
}

}  // namespace
}  // namespace libzap::test
