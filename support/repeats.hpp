#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string_view>

namespace libzap {

// Limits how often similar messages reach a log. Each log owns one, which any thread may use. It
// takes no lock, so its counts may be a little off.
class Repeats {
 public:
  static constexpr unsigned kBurst = 10;
  static constexpr std::chrono::seconds kPeriod{10};

  using Time = std::chrono::steady_clock::time_point;
  using Remark = std::array<char, 64>;  // A remark is a string to append, and is usually empty.

  // Returns the remark to append to a message, or nothing if the message should be left out. Two
  // messages are similar if their `kind` differs only in its digits.
  std::optional<Remark> admit(std::string_view kind, Time now = Time::clock::now()) noexcept {
    std::size_t hash = 0;
    for (const char letter : kind) {
      hash = letter >= '0' && letter <= '9' ? hash : hash * 31 + static_cast<unsigned char>(letter);
    }
    Slot& slot = slots_[hash % slots_.size()];
    Remark remark{};
    if (auto until = slot.until.load();
        now >= until && slot.until.compare_exchange_strong(until, now + kPeriod)) {
      if (const unsigned seen = slot.count.exchange(1); seen > kBurst) {
        std::snprintf(remark.data(), remark.size(), " (%u like this were left out)", seen - kBurst);
      }
      return remark;
    }
    const unsigned seen = ++slot.count;
    if (seen == kBurst) {
      remark = {" (more like this are left out for a while)"};
    }
    return seen <= kBurst ? std::optional(remark) : std::nullopt;
  }

 private:
  struct Slot {
    std::atomic<Time> until;
    std::atomic<unsigned> count;
  };

  std::array<Slot, 509> slots_{};
};

}  // namespace libzap
