// soak-client ADDRESS NAME SEED SECONDS [crashes]: random work on a daemon, all of it verified. Its
// regions' names start with NAME. With `crashes` the daemon may be killed, and needs a state
// folder. It prints what it has done, and exits with 1 at a wrong byte or an error that has no
// excuse.
#include <fmt/format.h>

#include <csignal>
#include <cstring>
#include <random>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Value = std::vector<std::byte>;

constexpr std::size_t kRawSize = 2 * kMiB;
constexpr unsigned kLongestValueBits = 18;

volatile std::sig_atomic_t stopping = 0;

struct WrongByte : std::runtime_error {
  using runtime_error::runtime_error;
};

// Its first 8 bytes say what the rest are.
Value value_of(std::uint64_t state, std::size_t size) {
  Value value(size);
  for (std::size_t at = 0; at < size; at += sizeof state) {
    std::memcpy(&value[at], &state, std::min(sizeof state, size - at));
    state = state * 6364136223846793005U + 1442695040888963407U;
  }
  return value;
}

void verify(bool right, const char* what) {
  if (!right) {
    throw WrongByte(what);
  }
}

class Soak {
 public:
  Soak(const std::string& address, std::string name, std::uint64_t seed, bool crashes)
      : client_(address, {.timeout = std::chrono::minutes(1)}),
        name_(std::move(name)),
        random_(seed),
        crashes_(crashes) {}

  void step() {
    try {
      raw_ ? choose() : start_over();
      ++steps_;
    } catch (const Error& error) {
      if (!crashes_ || !may_follow_crash(error.status())) {
        throw;
      }
      ++excused_;
      raw_.reset();
    }
  }

  void report() const { fmt::print("{} {} {}\n", steps_, verified_, excused_); }

 private:
  static bool may_follow_crash(zap_err_t status) {
    return status == ZAP_ERR_FLUSH || status == ZAP_ERR_REMOTE_MAP || status == ZAP_ERR_LAPSED;
  }

  // Each order of magnitude is as likely.
  std::size_t any_size(unsigned bits) {
    return 1 + random_() % (std::size_t{1} << random_() % (bits + 1));
  }

  [[nodiscard]] Region provide(const std::string& name, std::size_t size,
                               const RegionOptions& options) const {
    try {
      client_.create(name, size, options);
    } catch (const Error& error) {
      if (error.status() != ZAP_ERR_EXISTS) {
        throw;
      }
    }
    return client_.open(name);
  }

  // What has been synced is there whatever has happened. The rest is written afresh.
  void start_over() {
    const RegionOptions kept{.persist = crashes_};
    ledger_ = provide(name_ + " ledger", sizeof synced_, kept);
    const std::uint64_t found = ledger_->fetch_add(0, 0);
    verify(found >= synced_ && found <= added_, "the ledger lost a sync, or had an addition twice");
    added_ = found;
    shared_ = client_.open("shared");
    Region raw = provide(name_ + " raw", kRawSize, kept);
    shadow_ = value_of(random_(), kRawSize);
    raw.write(0, shadow_);
    raw_ = std::move(raw);
  }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): start_over() has opened them
  void choose() {
    const auto choice = random_() % 200;
    if (choice < 150) {
      const std::size_t length = any_size(21);
      const std::size_t offset = random_() % (kRawSize - length + 1);
      choice < 70 ? write(offset, length) : read(offset, length);
    } else if (choice < 160) {
      shared_->store(value_of(random_(), 7 + any_size(kLongestValueBits)));
    } else if (choice < 180) {
      choice < 175 ? load(*shared_) : load(client_.open("collected", Access::kRead));
    } else if (choice < 196) {
      const std::uint64_t expected = added_++;
      verify_unless_lost(*ledger_, ledger_->fetch_add(0, 1) == expected, "the ledger has jumped");
    } else if (choice < 198 && crashes_) {
      ledger_->sync();
      synced_ = added_;
    } else {
      publish();
    }
  }

  void write(std::size_t offset, std::size_t length) {
    const Value value = value_of(random_(), length);
    raw_->write(offset, value);
    std::ranges::copy(value, &shadow_[offset]);
  }

  void read(std::size_t offset, std::size_t length) {
    Value value(length);
    raw_->read(offset, value);
    verify_unless_lost(*raw_, std::memcmp(value.data(), &shadow_[offset], length) == 0,
                       "a read differs from what was written");
    verified_ += length;
  }
  // NOLINTEND(bugprone-unchecked-optional-access)

  // A crash may undo writes that were not synced, but then the next sync must say so.
  void verify_unless_lost(const Region& region, bool right, const char* what) const {
    if (!right && crashes_) {
      region.sync();
    }
    verify(right, what);
  }

  void load(const Region& region) {
    Value value;
    if (region.load(value).generation != 0) {
      std::uint64_t first = 0;
      std::memcpy(&first, value.data(), std::min(sizeof first, value.size()));
      verify(value.size() >= sizeof first && value == value_of(first, value.size()),
             "a version is not one that was stored");
      verified_ += value.size();
    }
  }

  void publish() {
    const std::string name = name_ + " published";
    const Value value = value_of(random_(), any_size(kLongestValueBits));
    {
      const Publication publication = client_.publish(name, value, {.every = std::nullopt});
      publication.commit(value.size());
      Region region = client_.open(name);
      region.pull();
      Value collected;
      region.load(collected);
      verify(collected == value, "what was collected differs from what was published");
      verified_ += value.size();
    }
  }

  RegionClient client_;
  std::string name_;
  std::mt19937_64 random_;
  bool crashes_;
  std::optional<Region> raw_;
  std::optional<Region> ledger_;
  std::optional<Region> shared_;
  Value shadow_;
  std::uint64_t added_ = 0;
  std::uint64_t synced_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t verified_ = 0;  // bytes
  std::uint64_t excused_ = 0;   // errors
};

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) try {
  using namespace libzap;
  using Clock = std::chrono::steady_clock;
  const bool crashes = argc == 6 && std::string_view(argv[5]) == "crashes";
  const auto seed = argc == 5 || crashes ? parse_number(argv[3]) : std::nullopt;
  const auto seconds = seed ? parse_number(argv[4]) : std::nullopt;
  if (!seed || !seconds) {
    std::fputs("usage: soak-client ADDRESS NAME SEED SECONDS [crashes]\n", stderr);
    return 2;
  }
  std::signal(SIGTERM, [](int /*signal*/) { stopping = 1; });
  Soak soak(argv[1], argv[2], *seed, crashes);
  for (const auto end = Clock::now() + std::chrono::seconds(*seconds);
       stopping == 0 && Clock::now() < end;) {
    soak.step();
  }
  soak.report();
} catch (const std::exception& error) {
  std::fprintf(stderr, "soak-client: %s\n", error.what());
  return 1;
}
