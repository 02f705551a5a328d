// checked-traffic ADDRESS NAME: writes, reads back, adds and commits without a break, in regions
// that it makes, until SIGTERM. It fails at a wrong byte or a failed call, and otherwise prints its
// turns, its longest pause in milliseconds, and the additions whose outcome was in doubt.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/time.hpp"

namespace {

using namespace libzap;
using Words = std::vector<std::uint64_t>;

constexpr std::size_t kLength = 256 * kKiB;

std::atomic<bool> stopping;

void require(bool holds, const char* fault) {
  if (!holds) {
    throw std::runtime_error(fault);
  }
}

class Traffic {
 public:
  Traffic(const RegionClient& client, const std::string& name)
      : raw_(make(client, name + "/raw", kLength + sizeof count_, false)),
        value_(make(client, name + "/value", kLength, true)) {}

  void take_turn() {
    raw_.read(0, std::as_writable_bytes(std::span(found_)));
    require(found_ == content_, "a write was lost");
    value_.load(loaded_);
    require(turns_ == 0 || std::ranges::equal(loaded_, std::as_bytes(std::span(content_))),
            "a commit was lost");
    std::ranges::fill(content_, ++turns_);
    raw_.write(0, std::as_bytes(std::span(content_)));
    require(value_.store(std::as_bytes(std::span(content_))).generation == turns_,
            "a generation was skipped");
    add();
  }

  [[nodiscard]] std::uint64_t turns() const { return turns_; }
  [[nodiscard]] std::uint64_t doubts() const { return doubts_; }

 private:
  static Region make(const RegionClient& client, const std::string& name, std::size_t size,
                     bool versioned) {
    client.create(name, size, {.versioned = versioned});
    return client.open(name);
  }

  void add() {
    try {
      require(raw_.fetch_add(kLength, 1) == count_++, "an addition was lost or repeated");
    } catch (const Error& error) {
      require(error.status() == ZAP_ERR_FLUSH, error.what());
      const std::uint64_t now = raw_.fetch_add(kLength, 0);
      require(now == count_ || now == count_ + 1, "an addition was lost or repeated");
      count_ = now;
      ++doubts_;
    }
  }

  std::uint64_t turns_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t doubts_ = 0;
  Region raw_;
  Region value_;
  Words content_ = Words(kLength / sizeof(std::uint64_t));
  Words found_ = content_;
  std::vector<std::byte> loaded_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: checked-traffic ADDRESS NAME\n", stderr);
    return 2;
  }
  std::signal(SIGTERM, [](int /*signal*/) { stopping = true; });
  const RegionClient client(argv[1]);
  Traffic traffic(client, argv[2]);
  traffic.take_turn();
  std::fputs("ready\n", stderr);
  std::chrono::duration<double, std::milli> longest{};
  while (!stopping) {
    const Time began = Clock::now();
    traffic.take_turn();
    longest = std::max<decltype(longest)>(longest, Clock::now() - began);
  }
  traffic.take_turn();
  std::printf("%lu %.0f %lu\n", traffic.turns(), longest.count(), traffic.doubts());
} catch (const std::exception& error) {
  std::fprintf(stderr, "checked-traffic: %s\n", error.what());
  return 1;
}
