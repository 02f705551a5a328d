// Checkpoint files that have been cut off or damaged.
#include <gmock/gmock.h>
#include <unistd.h>

#include "test/harness/checkpoint_file.hpp"
#include "test/harness/memory.hpp"

namespace libzap::test {
namespace {

using region::kBlockSize;

// Its values grow, shrink, and have blocks of zeros. All records but the first are short.
class CheckpointRecords : public testing::Test {
 protected:
  CheckpointRecords() {
    const std::string start = std::string(kBlockSize, '\0') + noise(kBlockSize);
    for (const std::string& value : {start + "one", start + noise(300), start + noise(300), start,
                                     start + std::string(50, '\0'), std::string("short")}) {
      file_.add(value);
    }
  }

  // Every position, but for those deep within the first record's data.
  static std::size_t after(std::size_t position) {
    return position + (position > 400 && position < kBlockSize - 1000 ? 997 : 1);
  }

  [[nodiscard]] int records_before(std::size_t position) const {
    return static_cast<int>(std::ranges::upper_bound(file_.ends, position) - file_.ends.begin());
  }

  void expect_damaged(const File& copy, std::size_t position) const {
    try {
      ADD_FAILURE() << file_.records_in(copy) << " records count, at " << position;
    } catch (const Failure& failure) {
      EXPECT_THAT(failure.what(), testing::StartsWith("the checkpoint 'it' ")) << position;
    }
  }

  CheckpointFile file_;
};

TEST_F(CheckpointRecords, EachHasOnlyTheBlocksThatHaveChanged) {
  EXPECT_LT(file_.ends.front(), kBlockSize + 400);
  EXPECT_LT(file_.ends.back() - file_.ends.front(), 2000U);
  EXPECT_EQ(file_.records_in(file_.file), 6);
}

TEST_F(CheckpointRecords, AFileThatIsCutAnywhereHasItsWholeRecordsOrIsRefused) {
  const std::string bytes = file_.bytes();
  for (std::size_t cut = 0; cut < bytes.size() && !HasFailure(); cut = after(cut)) {
    const File copy = file_in_memory(std::string_view(bytes).substr(0, cut));
    if (const int whole = records_before(cut); whole == 0) {
      expect_damaged(copy, cut);
    } else {
      EXPECT_EQ(file_.records_in(copy), whole) << cut;
      const Saved saved = read_headers(copy);
      EXPECT_EQ(saved.unfinished, cut - file_.ends[whole - 1]);
      EXPECT_EQ(saved.end, saved.unfinished == 0 ? cut : 0);
    }
  }
}

// Until a record has its seal, any of its sectors may be missing.
TEST_F(CheckpointRecords, ALossOfPowerMayLeaveZerosAnywhereInARecordWithoutASeal) {
  const std::size_t start = file_.ends[0];
  const std::size_t seal = file_.ends[1] - 32;
  for (std::size_t hole = start; hole < seal && !HasFailure(); hole += 16) {
    for (const std::size_t size : {seal, seal + 32}) {
      std::string bytes = file_.bytes().substr(0, seal).replace(hole, 16, 16, '\0');
      bytes.resize(size);
      EXPECT_EQ(file_.records_in(file_in_memory(bytes)), 1) << hole;
    }
  }
}

TEST_F(CheckpointRecords, AChangedBitIsRefusedWhereverItIs) {
  std::string bytes = file_.bytes();
  for (std::size_t at = 0; at < bytes.size() && !HasFailure(); at = after(at)) {
    const char good = std::exchange(bytes[at], static_cast<char>(bytes[at] ^ 1 << at % 8));
    expect_damaged(file_in_memory(bytes), at);
    bytes[at] = good;
  }
}

TEST_F(CheckpointRecords, ARecordThatIsLeftOutOrZeroedIsNoticed) {
  const std::size_t start = file_.ends[1];
  const std::size_t length = file_.ends[2] - start;
  expect_damaged(file_in_memory(file_.bytes().replace(start, length, length, '\0')), start);
  const std::size_t seal = file_.ends[2] - 32;
  expect_damaged(file_in_memory(file_.bytes().substr(0, seal) + std::string(100, '\0')), seal);
  EXPECT_NE(read_headers(file_in_memory(file_.bytes().erase(start, length))).unfinished, 0U);
}

}  // namespace
}  // namespace libzap::test
