#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace libzap::daemon {

// A count, and its rate over the last ten whole seconds. It needs no timer.
class Meter {
 public:
  void add(std::int64_t second = now()) {
    Bucket& bucket = buckets_[static_cast<std::size_t>(second) % buckets_.size()];
    bucket = {second, bucket.second == second ? bucket.count + 1 : 1};
    ++total_;
  }

  [[nodiscard]] std::uint64_t total() const { return total_; }

  [[nodiscard]] double per_second(std::int64_t second = now()) const {
    std::uint64_t sum = 0;
    for (const Bucket& bucket : buckets_) {
      sum += bucket.second < second && bucket.second >= second - kSpan ? bucket.count : 0;
    }
    return static_cast<double>(sum) / kSpan;
  }

 private:
  static constexpr std::int64_t kSpan = 10;

  struct Bucket {
    std::int64_t second;
    std::uint64_t count;
  };

  static std::int64_t now() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  }

  std::array<Bucket, kSpan + 1> buckets_{};
  std::uint64_t total_ = 0;
};

}  // namespace libzap::daemon
