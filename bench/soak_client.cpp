// soak-client ADDRESS NAME SEED SECONDS [crashes]: random work on a daemon, all of it verified. Its
// regions' names start with NAME. With `crashes` the daemon may be killed or restarted, or may move
// its regions, and needs a state folder. It prints what it has done, and exits with 1 at a wrong
// byte or an error that has no excuse.
#include <fmt/format.h>

#include <csignal>
#include <cstring>
#include <map>
#include <random>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Value = std::vector<std::byte>;

constexpr std::size_t kRawSize = 2 * kMiB;
constexpr std::size_t kMappedSize = 64 * kKiB;
constexpr unsigned kMaxValueBits = 18;

volatile std::sig_atomic_t stopping = 0;

struct WrongByte : std::runtime_error {
  using runtime_error::runtime_error;
};

// Returns a value whose first 8 bytes determine the rest, so that any reader can verify it.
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

// Makes one random operation at each step, and checks it against a model of the regions. main()
// owns it, and only the main thread uses it.
class Soak {
 public:
  Soak(const std::string& address, std::string name, std::uint64_t seed, bool crashes)
      : client_(address, {.timeout = std::chrono::minutes(1)}),
        name_(std::move(name)),
        random_(seed),
        crashes_(crashes) {}

  void step() {
    const auto choice = random_() % 200;
    if (choice < 140) {
      use(raw_, &Soak::open_raw, choice < 65 ? &Soak::write : &Soak::read);
    } else if (choice < 150 && client_.address().starts_with("shm:")) {
      use(mapped_, &Soak::open_mapped, &Soak::use_pointer);
    } else if (choice < 175) {
      use(shared_, &Soak::open_shared, choice < 160 ? &Soak::store : &Soak::load);
    } else if (choice < 196) {
      use(ledger_, &Soak::open_ledger, choice < 194 || !crashes_ ? &Soak::add : &Soak::sync);
    } else {
      std::optional<Region> temporary;
      use(temporary, &Soak::open_collected, choice < 198 ? &Soak::load_any : &Soak::publish);
    }
  }

  void report() const { fmt::print("{} {} {}\n", steps_, verified_, expected_errors_); }

 private:
  static bool may_follow_crash(zap_err_t status) {
    return status == ZAP_ERR_FLUSH || status == ZAP_ERR_REMOTE_MAP || status == ZAP_ERR_LAPSED;
  }

  // After an error only that region starts afresh, so that no wrong byte in another is covered up.
  void use(std::optional<Region>& region, Region (Soak::*open)(), void (Soak::*work)(Region&)) {
    try {
      if (!region) {
        region = (this->*open)();
      }
      (this->*work)(*region);
      ++steps_;
    } catch (const Error& error) {
      if (!crashes_ || !may_follow_crash(error.status())) {
        throw;
      }
      ++expected_errors_;
      region.reset();
    }
  }

  // Returns a random size of up to 2^bits. Each order of magnitude is equally likely.
  std::size_t any_size(unsigned bits) {
    return 1 + random_() % (std::size_t{1} << random_() % (bits + 1));
  }

  [[nodiscard]] Region open_or_create(const std::string& name, std::size_t size,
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

  Region open_raw() {
    Region raw = open_or_create(name_ + " raw", kRawSize, {.persist = crashes_});
    shadow_ = value_of(random_(), kRawSize);
    raw.write(0, shadow_);
    return raw;
  }

  std::span<std::byte> any_range() {
    const std::size_t length = any_size(21);
    return std::span(shadow_).subspan(random_() % (kRawSize - length + 1), length);
  }

  [[nodiscard]] std::uint64_t offset_of(std::span<std::byte> range) const {
    return static_cast<std::uint64_t>(range.data() - shadow_.data());
  }

  // A write spends most of its time in the copies, so that a suspension often falls within one.
  void write(Region& raw) {
    const auto range = any_range();
    std::ranges::copy(std::span(noise_).subspan(random_() % kRawSize, range.size()), range.begin());
    raw.write(offset_of(range), range);
  }

  void read(Region& raw) {
    const auto range = any_range();
    Value value(range.size());
    raw.read(offset_of(range), value);
    verify(std::memcmp(value.data(), range.data(), range.size()) == 0,
           "a read differs from what was written");
    verified_ += range.size();
  }

  Region open_mapped() {
    Region mapped = open_or_create(name_ + " mapped", kMappedSize, {.persist = crashes_});
    pointer_ = mapped.map();
    return mapped;
  }

  void use_pointer(Region& mapped) {
    const Value stored = value_of(random_(), kMappedSize);
    std::ranges::copy(stored, pointer_.begin());
    Value found(kMappedSize);
    mapped.read(0, found);
    verify(found == stored, "stores through a pointer were lost, and the next call did not say so");
    verified_ += kMappedSize;
  }

  // Additions that were synced must be there, even after a crash.
  Region open_ledger() {
    Region ledger = open_or_create(name_ + " ledger", sizeof synced_, {.persist = crashes_});
    const std::uint64_t found = ledger.fetch_add(0, 0);
    verify(found >= synced_ && found <= added_, "the ledger lost a sync, or had an addition twice");
    added_ = found;
    return ledger;
  }

  void add(Region& ledger) {
    const std::uint64_t expected = added_++;
    verify(ledger.fetch_add(0, 1) == expected, "the ledger has jumped");
  }

  void sync(Region& ledger) {
    ledger.sync();
    synced_ = added_;
  }

  Region open_shared() { return client_.open("shared"); }
  Region open_collected() { return client_.open("collected", Access::kRead); }

  void record_checksum(const RegionVersion& version) {
    constexpr std::size_t kMaxKept = 256;
    verify(
        checksums_.emplace(version.generation, version.checksum).first->second == version.checksum,
        "a generation has named two values");
    if (checksums_.size() > kMaxKept) {
      checksums_.erase(checksums_.begin());
    }
  }

  void store(Region& shared) {
    record_checksum(shared.store(value_of(random_(), 7 + any_size(kMaxValueBits))));
  }

  RegionVersion load_and_verify(const Region& region) {
    Value value;
    const RegionVersion version = region.load(value);
    if (version.generation != 0) {
      std::uint64_t first = 0;
      std::memcpy(&first, value.data(), std::min(sizeof first, value.size()));
      verify(value.size() >= sizeof first && value == value_of(first, value.size()),
             "a version is not one that was stored");
      verified_ += value.size();
    }
    return version;
  }

  void load(Region& shared) { record_checksum(load_and_verify(shared)); }
  void load_any(Region& region) { load_and_verify(region); }

  void publish(Region& /*unused*/) {
    const std::string name = name_ + " published";
    const Value value = value_of(random_(), any_size(kMaxValueBits));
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
  std::optional<Region> mapped_;
  std::span<std::byte> pointer_;
  const Value noise_ = value_of(random_(), 2 * kRawSize);
  Value shadow_;
  // This maps the newest generations of `shared` to their checksums.
  std::map<std::uint64_t, std::uint64_t> checksums_;
  std::uint64_t added_ = 0;
  std::uint64_t synced_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t verified_ = 0;  // This counts bytes.
  std::uint64_t expected_errors_ = 0;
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
