// cluster-client WORK NUMBER SEED SECONDS PAUSE TIMEOUT REGIONS ADDRESS...: random operations on
// versioned regions, for scripts/check-cluster and scripts/bench-cluster. It logs "ready" once the
// regions are open, and works until SECONDS have passed or SIGTERM comes.
//
//   WORK     "read" for loads and peeks, "mixed" for stores too, or "commit" for small stores only
//   NUMBER   From 1 to 65535. Clients with different numbers never store the same value.
//   PAUSE    The mean time between two operations on a region, in milliseconds
//   TIMEOUT  The client's timeout in milliseconds, or 0 for the default
//   REGIONS  Their names, with commas between them. Each has one thread and one handle.
//
// It prints this line for each operation, where a number that does not apply is 0:
//
//   REGION KIND OUTCOME START END IF_GENERATION GENERATION CHECKSUM VALUE [CAUSE]
//
// KIND is load, peek, store or store-if. OUTCOME is ok, conflict, failed or corrupt. START and END
// are nanoseconds of CLOCK_MONOTONIC. VALUE is the ID of the value that was loaded or offered.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <future>
#include <random>
#include <sstream>
#include <thread>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/time.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Value = std::vector<std::byte>;

constexpr std::size_t kBlockSize = 64 * kKiB;  // A store sends only the blocks that have changed.
constexpr std::size_t kMostBlocks = 4;
constexpr std::size_t kSmallSize = 64;
constexpr std::uint64_t kHighestNumber = 65535;

std::atomic<bool> stopping;

// The start of each value, which determines the rest.
struct Header {
  std::uint64_t id = 0;
  std::uint64_t size = 0;
};

// Each block but the first is either unique or one of two that many values have at that place.
Value value_of(const Header& header) {
  Value value(header.size);
  std::mt19937_64 choices(header.id);
  for (std::size_t block = 0; block < value.size(); block += kBlockSize) {
    const bool unique = block == 0 || choices() % 4 == 0;
    std::uint64_t state = unique ? choices() : block + choices() % 2;
    const std::size_t end = std::min(block + kBlockSize, value.size());
    for (std::size_t at = block; at < end; at += sizeof state) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      std::memcpy(&value[at], &state, std::min(sizeof state, end - at));
    }
  }
  std::memcpy(value.data(), &header, sizeof header);
  return value;
}

// Returns the ID of a whole value, 0 for the empty one, and nothing for any other bytes.
std::optional<std::uint64_t> id_of(const Value& value) {
  if (value.empty()) {
    return 0;
  }
  Header header;
  if (value.size() >= sizeof header) {
    std::memcpy(&header, value.data(), sizeof header);
  }
  if (header.size != value.size() || value != value_of(header)) {
    return std::nullopt;
  }
  return header.id;
}

enum class Work : std::uint8_t { kRead, kMixed, kCommit };

struct Settings {
  Work work = Work::kRead;
  std::uint64_t number = 0;
  std::uint64_t seed = 0;
  std::chrono::seconds length{};
  std::chrono::microseconds pause{};
  std::chrono::milliseconds timeout{};
  std::vector<std::string> regions{};
  std::vector<std::string> addresses{};
};

// One line of the output.
struct Operation {
  const char* kind = "";
  const char* outcome = "ok";
  Time start{};
  Time end{};
  std::uint64_t if_generation = 0;
  RegionVersion version{};
  std::uint64_t value = 0;
  std::string cause{};
};

// Works on one region, from a thread of its own. It keeps its handle whatever fails, since a new
// handle would know nothing of the generations that the old one has seen.
class Worker {
 public:
  Worker(const RegionClient& client, const Settings& settings, std::size_t index)
      : settings_(settings),
        name_(settings.regions[index]),
        region_(
            client.open(name_, settings.work == Work::kRead ? Access::kRead : Access::kReadWrite)),
        last_id_(settings.number << 48 | index << 32),
        random_(settings.seed ^ last_id_) {}

  void run() {
    for (const Time end = Clock::now() + settings_.length; !stopping && Clock::now() < end;) {
      print(step());
      if (random_() % 2 == 0) {  // The other operations follow at once, so that some race.
        std::this_thread::sleep_for(settings_.pause * (random_() % 400) / 100);
      }
    }
  }

 private:
  Operation step() {
    if (settings_.work == Work::kCommit) {
      return store(kSmallSize, ZAP_ANY_GENERATION);
    }
    const auto choice = random_() % (settings_.work == Work::kRead ? 3 : 8);
    if (choice < 3) {
      return choice == 0 ? peek() : load();
    }
    return store(any_size(), choice < 5 ? ZAP_ANY_GENERATION : seen_);
  }

  std::size_t any_size() {
    switch (random_() % 4) {
      case 0:
        return sizeof(Header) + random_() % kSmallSize;
      case 1:
        return sizeof(Header) + random_() % (kMostBlocks * kBlockSize - sizeof(Header));
      default:
        return (2 + random_() % (kMostBlocks - 1)) * kBlockSize;
    }
  }

  Operation peek() {
    return attempt({.kind = "peek"}, [&] { return region_.peek(); });
  }

  Operation load() {
    Value value(kMostBlocks * kBlockSize);
    Operation operation = attempt({.kind = "load"}, [&] { return region_.load(value); });
    if (std::string_view(operation.outcome) == "ok") {
      const auto id = id_of(value);
      operation.value = id.value_or(0);
      operation.outcome = id ? "ok" : "corrupt";
    }
    return operation;
  }

  Operation store(std::size_t size, std::uint64_t if_generation) {
    Operation operation{.kind = "store", .value = ++last_id_};
    if (if_generation != ZAP_ANY_GENERATION) {
      operation.kind = "store-if";
      operation.if_generation = if_generation;
    }
    const Value value = value_of({.id = operation.value, .size = size});
    return attempt(std::move(operation), [&] { return region_.store(value, if_generation); });
  }

  template <typename Call>
  Operation attempt(Operation operation, const Call& call) {
    operation.start = Clock::now();
    try {
      operation.version = call();
      seen_ = operation.version.generation;
    } catch (const Error& error) {
      if (error.status() == ZAP_ERR_CONFLICT) {
        operation.outcome = "conflict";
      } else {
        operation.outcome = "failed";
        operation.cause = error.what();
        std::ranges::replace(operation.cause, '\n', ' ');
      }
    }
    operation.end = Clock::now();
    return operation;
  }

  void print(const Operation& operation) const {
    const auto nanoseconds = [](Time time) {
      return std::chrono::nanoseconds(time.time_since_epoch()).count();
    };
    fmt::print("{} {} {} {} {} {} {} {} {} {}\n", name_, operation.kind, operation.outcome,
               nanoseconds(operation.start), nanoseconds(operation.end), operation.if_generation,
               operation.version.generation, operation.version.checksum, operation.value,
               operation.cause);
    std::fflush(stdout);
  }

  const Settings& settings_;
  std::string name_;
  Region region_;
  std::uint64_t last_id_;
  std::mt19937_64 random_;
  // The checker's verdict on a conflict is exact only for a generation that has been seen.
  std::uint64_t seen_ = 0;
};

std::optional<Work> parse_work(std::string_view text) {
  if (text == "read") {
    return Work::kRead;
  }
  if (text == "mixed") {
    return Work::kMixed;
  }
  return text == "commit" ? std::optional(Work::kCommit) : std::nullopt;
}

std::optional<Settings> parse_settings(const std::vector<std::string>& args) {
  if (args.size() < 8) {
    return std::nullopt;
  }
  const auto work = parse_work(args[0]);
  const auto number = parse_number(args[1]);
  const auto seed = parse_number(args[2]);
  const auto seconds = parse_number(args[3]);
  const auto pause = parse_number(args[4]);
  const auto timeout = parse_number(args[5]);
  if (!work || !number || *number == 0 || *number > kHighestNumber || !seed || !seconds || !pause ||
      !timeout) {
    return std::nullopt;
  }
  Settings settings{.work = *work,
                    .number = *number,
                    .seed = *seed,
                    .length = std::chrono::seconds(*seconds),
                    .pause = std::chrono::milliseconds(*pause),
                    .timeout = std::chrono::milliseconds(*timeout),
                    .addresses = {args.begin() + 7, args.end()}};
  std::istringstream names(args[6]);
  for (std::string name; std::getline(names, name, ',');) {
    settings.regions.push_back(name);
  }
  return settings;
}

void run(const Settings& settings) {
  const RegionClient client(settings.addresses, {.timeout = settings.timeout});
  std::vector<Worker> workers;
  workers.reserve(settings.regions.size());
  for (std::size_t index = 0; index < settings.regions.size(); ++index) {
    workers.emplace_back(client, settings, index);
  }
  std::fputs("ready\n", stderr);
  std::vector<std::future<void>> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) {
    threads.push_back(std::async(std::launch::async, &Worker::run, &worker));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) try {
  const auto settings = libzap::parse_settings({argv + 1, argv + argc});
  if (!settings) {
    std::fputs(
        "usage: cluster-client read|mixed|commit NUMBER SEED SECONDS PAUSE TIMEOUT REGIONS "
        "ADDRESS...\n",
        stderr);
    return 2;
  }
  std::signal(SIGTERM, [](int /*signal*/) { libzap::stopping = true; });
  libzap::run(*settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "cluster-client: %s\n", error.what());
  return 1;
}
