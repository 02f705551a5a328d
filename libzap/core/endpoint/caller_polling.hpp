#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "support/time.hpp"

namespace libzap {

// Decides when the threads of blocking calls poll a connection themselves, and when the I/O thread
// *lends* them the link: it stops watching the link, so that their answers do not wake it. Any
// thread may use this object. A race here costs only time.
class CallerPolling {
 public:
  // A caller polls for this long after the last progress, which spans a round trip in a cluster.
  static constexpr std::chrono::microseconds kLongestPoll{200};

  // A poll that moves something and takes longer than this has lost the CPU to another program.
  static constexpr std::chrono::microseconds kLongestMove{700};

  // Polling may not pay, as on a slow link or a shared CPU. Each poll in vain then makes more calls
  // go without.
  bool is_due() {
    const unsigned left = calls_to_skip_.load(std::memory_order_relaxed);
    if (left > 0) {
      calls_to_skip_.store(left - 1, std::memory_order_relaxed);
    }
    return left == 0;
  }

  // These two are called under the link's lock.
  void note_success(Time now) {
    backoff_ -= (backoff_ + 7) / 8;
    const unsigned before = now < last_success_ + kLoan ? streak_.load() : 0;
    streak_.store(std::min(before + 1, kStreakForLoan), std::memory_order_relaxed);
    last_success_ = now;
  }
  void note_failure() {
    calls_to_skip_ = std::exchange(backoff_, std::min(2 * backoff_ + 1, kMostSkipped));
    end_loan();
  }

  // Something needs the I/O thread to watch the link.
  void end_loan() { streak_.store(0, std::memory_order_relaxed); }

  // Returns when the loan ends, or kNever if there is none. The caller holds the link's lock.
  [[nodiscard]] Time loan_end(Time now) const {
    return streak_ == kStreakForLoan && now < last_success_ + kLoan ? last_success_ + kLoan
                                                                    : kNever;
  }

 private:
  static constexpr std::chrono::milliseconds kLoan{2};
  static constexpr unsigned kStreakForLoan = 8;
  static constexpr unsigned kMostSkipped = 1023;

  Time last_success_;
  std::atomic<unsigned> streak_ = 0;  // of successes, with no other submission in between
  std::atomic<unsigned> calls_to_skip_ = 0;
  unsigned backoff_ = 0;
};

}  // namespace libzap
