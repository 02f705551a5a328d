// plain-versions WORK SIZE ADDRESS...: what a program gets from the calls on a versioned region of
// SIZE bytes, with no setting changed. It prints a JSON object. WORK is one of these:
//
//   whole ADDRESS              The rates of stores and loads in which every byte has changed, and
//   of
//                              memcpy and of a raw region's writes and reads.
//   update ADDRESS             The rate of a draft that changes 1% together with a refresh, and
//   that
//                              of a whole store together with a load.
//   hops SOURCE MIRROR FOLDER  The share of the value that each hop moves after a change of 1%.
//   SOURCE
//                              has its state in FOLDER, and MIRROR collects its region "value".
//   overtaken READER WRITER    How many times a slow load moves the value, while every byte keeps
//                              changing. WRITER is the same daemon's address on shm.
//
// The last two count all that the loopback device carries, so nothing else may be using it.
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <random>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Clock = std::chrono::steady_clock;
using Content = std::vector<std::byte>;

constexpr int kTries = 3;

Content random_content(std::size_t size) {
  Content content(size);
  std::mt19937_64 random(std::random_device{}());
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&content[at], &word, std::min(sizeof word, size - at));
  }
  return content;
}

void change(std::span<std::byte> bytes) {
  for (std::byte& byte : bytes) {
    byte = static_cast<std::byte>(std::to_integer<unsigned>(byte) + 1);
  }
}

// Changes at least 1% of `value`, in runs of 1 MiB at random places, and returns the runs.
std::vector<Range> change_a_hundredth(Content& value) {
  const std::size_t length = std::min(kMiB, value.size() / 100 + 1);
  const std::size_t count = (value.size() / 100 + length - 1) / length;
  const std::size_t spacing = value.size() / count;
  std::mt19937_64 random(std::random_device{}());
  std::vector<Range> runs;
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t offset = index * spacing + random() % (spacing - length);
    change({&value[offset], length});
    runs.push_back({offset, &value[offset], length});
  }
  return runs;
}

void expect(bool right, const char* otherwise = "wrong data") {
  if (!right) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "{}", otherwise);
  }
}

// The rate of the median among its runs, but for the first ones, which touch new memory.
class Stopwatch {
 public:
  static constexpr int kRuns = 2 + kTries;

  template <typename Work>
  void time(const Work& work) {
    const auto start = Clock::now();
    work();
    seconds_.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }

  [[nodiscard]] double rate() const {
    std::vector<double> last(seconds_.end() - kTries, seconds_.end());
    std::ranges::sort(last);
    return 1 / last[kTries / 2];
  }

 private:
  std::vector<double> seconds_;
};

Region new_value(const RegionClient& client, std::size_t size, bool persist = false) {
  client.create("value", size, {.persist = persist, .versioned = true});
  return client.open("value");
}

void measure_whole(std::size_t size, const RegionClient& client) {
  Region region = new_value(client, size);
  client.create("raw", size);
  const Region raw = client.open("raw");
  Content value = random_content(size);
  Content found(size);
  std::array<Stopwatch, 5> watches;
  for (int run = 0; run < Stopwatch::kRuns; ++run) {
    change(value);
    watches[0].time([&] { region.store(value); });
    watches[1].time([&] { region.load(found); });
    expect(found == value);
    watches[2].time([&] { raw.write(0, value); });
    watches[3].time([&] { raw.read(0, found); });
    watches[4].time([&] { std::memcpy(found.data(), value.data(), size); });
  }
  fmt::print(R"({{"store":{},"load":{},"write":{},"read":{},"memcpy":{}}})", watches[0].rate(),
             watches[1].rate(), watches[2].rate(), watches[3].rate(), watches[4].rate());
}

void measure_update(std::size_t size, const RegionClient& client) {
  Region region = new_value(client, size);
  Content value = random_content(size);
  Content found(size);
  Stopwatch whole;
  for (int run = 0; run < Stopwatch::kRuns; ++run) {
    change(value);
    whole.time([&] {
      region.store(value);
      region.load(found);
    });
  }
  RegionCopy copy(found, RegionCopy::Content::kFilled);
  Stopwatch update;
  for (int run = 0; run < Stopwatch::kRuns; ++run) {
    const std::vector<Range> runs = change_a_hundredth(value);
    update.time([&] {
      Region draft = region.draft();
      draft.write(runs);
      draft.commit(size);
      region.refresh(copy);
    });
    expect(found == value);
  }
  fmt::print(R"({{"update":{},"whole":{}}})", update.rate(), whole.rate());
}

std::uint64_t bytes_on_loopback() {
  std::ifstream devices("/proc/net/dev");
  std::uint64_t bytes = 0;
  for (std::string word; devices >> word && word != "lo:";) {
  }
  expect(static_cast<bool>(devices >> bytes), "cannot read /proc/net/dev");
  return bytes;
}

template <typename Work>
double share_on_loopback(std::size_t size, const Work& work) {
  const std::uint64_t before = bytes_on_loopback();
  work();
  return static_cast<double>(bytes_on_loopback() - before) / static_cast<double>(size);
}

struct stat checkpoint_in(const std::string& folder) {
  struct stat status{};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".zap") {
      stat(entry.path().c_str(), &status);
    }
  }
  return status;
}

void measure_hops(std::size_t size, const RegionClient& source, const RegionClient& collector,
                  const std::string& folder) {
  Region region = new_value(source, size, true);
  Region mirror = collector.open("value");
  Content value = random_content(size);
  Content found(size);
  RegionCopy copy(found);
  region.store(value);
  region.sync();
  mirror.pull();
  mirror.refresh(copy);

  change_a_hundredth(value);
  const double writer = share_on_loopback(size, [&] { region.store(value); });
  const double mirrored = share_on_loopback(size, [&] { mirror.pull(); });
  const double reader = share_on_loopback(size, [&] { mirror.refresh(copy); });
  expect(found == value);
  const struct stat before = checkpoint_in(folder);
  region.sync();
  const struct stat after = checkpoint_in(folder);
  const off_t written = after.st_size - (after.st_ino == before.st_ino ? before.st_size : 0);
  fmt::print(R"({{"writer":{},"mirror":{},"reader":{},"checkpoint":{}}})", writer, mirrored, reader,
             static_cast<double>(written) / static_cast<double>(size));
}

// The reader stands still for three commits each time it has read another quarter of the value.
void measure_overtaken(std::size_t size, const std::string& reader, const RegionClient& writer) {
  Region written = new_value(writer, size);
  Content value = random_content(size);
  Content found(size);
  written.store(value);
  Group group = Group::passive();
  const RegionClient client(reader, {.group = group});
  const Region region = client.open("value");
  std::optional<zap_err_t> status;
  const auto done = [](zap_err_t result, void* place) {
    *static_cast<std::optional<zap_err_t>*>(place) = result;
  };
  RegionVersion version{};
  const double times = share_on_loopback(size, [&] {
    detail::check(zap_region_load_async(region.get(), found.data(), size, &version, done, &status));
    for (std::uint64_t paused_at = bytes_on_loopback(); !status; group.progress()) {
      if (bytes_on_loopback() - paused_at > size / 4) {
        for (int commits = 0; commits < 3; ++commits) {
          change(value);
          written.store(value);
        }
        paused_at = bytes_on_loopback();
      }
    }
  });
  detail::check(status.value_or(ZAP_ERR_OK));
  expect(written.peek().generation > 1, "the reader was not overtaken");
  fmt::print(R"({{"times":{}}})", times);
}

bool run(const std::vector<std::string>& args) {
  const std::string work = fmt::format("{}/{}", args[0], args.size() - 2);
  const std::size_t size = std::max(parse_size(args[1]), kMiB);
  if (work == "whole/1") {
    measure_whole(size, RegionClient(args[2]));
  } else if (work == "update/1") {
    measure_update(size, RegionClient(args[2]));
  } else if (work == "hops/3") {
    measure_hops(size, RegionClient(args[2]), RegionClient(args[3]), args[4]);
  } else if (work == "overtaken/2") {
    measure_overtaken(size, args[2], RegionClient(args[3]));
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) try {
  if (argc < 4 || !libzap::run({argv + 1, argv + argc})) {
    std::fputs("usage: plain-versions whole|update|hops|overtaken SIZE ADDRESS...\n", stderr);
    return 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "plain-versions: %s\n", error.what());
  return 1;
}
