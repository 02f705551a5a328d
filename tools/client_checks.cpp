#include "tools/client_checks.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <vector>
#include <zap/cxx/region.hpp>

#include "cli/connect.hpp"
#include "cli/program.hpp"
#include "protocol/key.hpp"
#include "support/immovable.hpp"
#include "support/signals.hpp"
#include "support/units.hpp"

namespace libzap::tools {
namespace {

using Value = std::vector<std::byte>;

constexpr std::size_t kRegionSize = 2 * kMiB;

Value random_bytes(std::size_t size) {
  std::mt19937_64 random(region::random_id());
  Value value(size);
  std::ranges::generate(value, [&] { return static_cast<std::byte>(random()); });
  return value;
}

void expect_same(std::span<const std::byte> found, std::span<const std::byte> wanted) {
  if (!std::ranges::equal(found, wanted)) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION,
                  "of {} bytes, the one at offset {} came back wrong; do not use this path, and "
                  "check the adapter's driver and firmware",
                  wanted.size(), std::ranges::mismatch(found, wanted).in2 - wanted.begin());
  }
}

void expect_word(std::uint64_t found, std::uint64_t wanted) {
  expect_same(std::as_bytes(std::span(&found, 1)), std::as_bytes(std::span(&wanted, 1)));
}

// A region that exists for the length of one step, which owns it on the main thread. Signals are
// blocked until the region has been removed.
class TemporaryRegion : Immovable {
 public:
  TemporaryRegion(const RegionClient& client, bool versioned) : client_(client) {
    client.create(name_, kRegionSize, {.versioned = versioned});
  }
  ~TemporaryRegion() {
    if (zap_region_remove(client_.get(), name_.c_str()) != ZAP_ERR_OK) {
      cli::say("Warning", "a region is left behind; remove it with: zapctl rm " + name_);
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Region open() const { return client_.open(name_); }

 private:
  const BlockedSignals blocked_;
  const RegionClient& client_;
  const std::string name_ = fmt::format("doctor-{:x}", region::random_id());
};

// The sizes lie on both sides of each threshold at which an adapter or the library changes its
// method.
void transfer_every_size(const RegionClient& client) {
  const TemporaryRegion temporary(client, false);
  const Region region = temporary.open();
  for (const std::size_t size : std::array<std::size_t, 12>{
           0, 1, 12, 64, 97, 220, 221, 4097, 16 * kKiB + 1, 64 * kKiB, kMiB + 1, kRegionSize}) {
    const Value written = random_bytes(size);
    Value found(size);
    region.write(kRegionSize - size, written);
    region.read(kRegionSize - size, found);
    expect_same(found, written);
  }
}

// Each read is checked as it completes, while later writes and reads are under way.
void transfer_concurrently(const RegionClient& client) {
  constexpr std::size_t kPairs = 500;
  constexpr std::size_t kPiece = 512;
  constexpr std::size_t kWindow = 32;
  const TemporaryRegion temporary(client, false);
  const Region region = temporary.open();
  Value written = random_bytes(kPairs * kPiece);
  Value found(written.size());
  const Map source(written);
  const Map target(found);
  const auto piece = [](Value& value, std::size_t index) {
    return std::span(value).subspan(index * kPiece, kPiece);
  };
  std::deque<std::array<Future<void>, 2>> in_flight;
  for (std::size_t started = 0, ended = 0; ended < kPairs;) {
    if (started < kPairs && in_flight.size() < kWindow) {
      in_flight.push_back({region.write(started * kPiece, source, piece(written, started)),
                           region.read(started * kPiece, target, piece(found, started))});
      ++started;
      continue;
    }
    for (Future<void>& operation : in_flight.front()) {
      operation.get();
    }
    in_flight.pop_front();
    expect_same(piece(found, ended), piece(written, ended));
    ++ended;
  }
}

void check_atomics(const RegionClient& client) {
  const TemporaryRegion temporary(client, false);
  Region region = temporary.open();
  expect_word(region.fetch_add(8, 5), 0);
  expect_word(region.compare_swap(8, 4, 9), 5);
  expect_word(region.compare_swap(8, 5, 7), 5);
  std::uint64_t word = 0;
  region.read(8, std::as_writable_bytes(std::span(&word, 1)));
  expect_word(word, 7);
}

void store_and_load(const RegionClient& client) {
  const TemporaryRegion temporary(client, true);
  Region region = temporary.open();
  for (const std::size_t size : {std::size_t{100}, kRegionSize, 64 * kKiB}) {
    const Value stored = random_bytes(size);
    const std::uint64_t generation = region.store(stored).generation;
    expect_word(region.watch(generation - 1).generation, generation);
    Value found;
    region.load(found);
    expect_same(found, stored);
  }
}

void publish_and_pull(const RegionClient& client) {
  const TemporaryRegion temporary(client, true);
  const Value published = random_bytes(64 * kKiB);
  const Publication publication = client.publish(temporary.name(), published, {.every = {}});
  publication.begin();
  publication.commit(published.size());
  Region region = temporary.open();
  region.pull();
  Value found;
  region.load(found);
  expect_same(found, published);
}

// A client that runs the steps, and fails a step during which it lost its connection. The library
// connects again by itself, which would hide the very fault that the doctor looks for. The main
// thread owns it, and losses are reported on the library's threads.
class MonitoredClient : Immovable {
 public:
  MonitoredClient(const cli::ConnectOptions& daemon, const OnStepPassed& on_passed)
      : on_passed_(on_passed),
        client_(cli::connect_to_daemon(daemon, cli::Notices::kIgnore, on_loss, this)) {}

  [[nodiscard]] const RegionClient& client() const { return client_; }

  void step(const std::string& name, const std::function<void(const RegionClient&)>& work) {
    try {
      work(client_);
    } catch (const Error& error) {
      check_connection(name);
      throw Failure(error.status(), "{} failed: {}", name, error.what());
    }
    check_connection(name);
    on_passed_(name);
  }

 private:
  static void on_loss(zap_err_t /*status*/, const char* cause, void* context) {
    MonitoredClient& monitored = *static_cast<MonitoredClient*>(context);
    const std::lock_guard lock(monitored.mutex_);
    if (monitored.loss_.empty()) {
      monitored.loss_ = cause;
    }
  }

  void check_connection(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (!loss_.empty()) {
      throw Failure(ZAP_ERR_NOT_CONNECTED,
                    "{} failed: {}; look in the daemon's log, and in the kernel's on both hosts",
                    name, loss_);
    }
  }

  const OnStepPassed& on_passed_;
  std::mutex mutex_;
  std::string loss_;
  RegionClient client_;
};

}  // namespace

void try_login(const cli::ConnectOptions& daemon, std::size_t length,
               const OnStepPassed& on_passed) {
  MonitoredClient monitored(daemon, on_passed);
  std::vector<RegionInfo> regions;
  monitored.step(fmt::format("logging in as {}", daemon.identity),
                 [&](const RegionClient& client) { regions = client.list(); });
  if (!regions.empty()) {
    monitored.step(fmt::format("reading '{}'", regions.front().name),
                   [&](const RegionClient& client) {
                     Region region = client.open(regions.front().name, Access::kRead);
                     if ((region.flags() & ZAP_REGION_VERSIONED) != 0) {
                       region = region.hold().first;
                     }
                     Value found(std::min<std::uint64_t>(length, region.size()));
                     region.read(0, found);
                   });
  }
}

std::vector<RailInfo> try_rails(const cli::ConnectOptions& daemon) {
  constexpr std::chrono::seconds kTimeToJoin{3};
  constexpr std::chrono::seconds kTimeToMeasure{1};
  const RegionClient client = cli::connect_to_daemon(daemon, cli::Notices::kIgnore);
  std::vector<RegionInfo> regions =
      client.rails().size() > 1 ? client.list() : std::vector<RegionInfo>();
  const auto length_of = [](const RegionInfo& info) {
    return (info.flags & ZAP_REGION_VERSIONED) != 0 ? info.version.length : info.size;
  };
  std::erase_if(regions, [&](const RegionInfo& info) { return length_of(info) < kKiB; });
  if (regions.empty()) {
    return client.rails();
  }
  Region region =
      client.open(std::ranges::max_element(regions, {}, length_of)->name, Access::kRead);
  if ((region.flags() & ZAP_REGION_VERSIONED) != 0) {
    region = region.hold().first;
  }
  Value found(8 * kMiB);
  const std::size_t length = std::clamp<std::uint64_t>(region.size(), 1, found.size());
  std::vector<Range> ranges;  // which read a small region many times over
  for (std::size_t at = 0; at + length <= found.size(); at += std::max(length, kKiB)) {
    ranges.push_back({0, &found[at], std::min<std::size_t>(length, region.size())});
  }
  const auto are_all_up = [&] {
    return std::ranges::all_of(client.rails(), &std::string::empty, &RailInfo::cause);
  };
  const auto now = std::chrono::steady_clock::now;
  for (const auto end = now() + kTimeToJoin; !are_all_up() && now() < end;) {
    region.read(ranges);
  }
  for (const auto end = now() + kTimeToMeasure; now() < end;) {
    region.read(ranges);
  }
  return client.rails();
}

void run_thorough_checks(const cli::ConnectOptions& daemon, std::chrono::milliseconds quiet,
                         const OnStepPassed& on_passed) {
  MonitoredClient monitored(daemon, on_passed);
  monitored.step("writing and reading from 0 bytes to 2 MiB", transfer_every_size);
  monitored.step("1,000 reads and writes, 64 at a time", transfer_concurrently);
  monitored.step("atomic operations", check_atomics);
  monitored.step("storing, watching and loading versions", store_and_load);
  monitored.step("having the daemon collect a buffer", publish_and_pull);
  monitored.step(fmt::format("{} of silence", format_duration(quiet)), [&](const auto& client) {
    std::this_thread::sleep_for(quiet);
    check_atomics(client);
  });
  monitored.step("connecting again", [&](const RegionClient& client) {
    const TemporaryRegion temporary(client, false);
    const Value written = random_bytes(64 * kKiB);
    temporary.open().write(0, written);
    for (int connections = 0; connections < 2; ++connections) {
      Value found(written.size());
      const MonitoredClient reader(daemon, on_passed);
      reader.client().open(temporary.name(), Access::kRead).read(0, found);
      expect_same(found, written);
    }
  });
}

}  // namespace libzap::tools
