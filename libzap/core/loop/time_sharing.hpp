#pragma once

#include <algorithm>

#include "support/time.hpp"

namespace libzap {

// Shares a polling thread between connections that move bulk and *light* ones, which wait for each
// answer. Equal turns would leave a light one almost no time. So after a bulk turn a connection
// *rests*, for as long as light ones keep the thread busy, up to twice the time that it took.
class TimeSharing {
 public:
  // One connection's part.
  struct Account {
    Time last_bulk;  // the end of its last such turn
    Time rests_until;
  };

  // `began` is when the thread's turn began.
  void note_turn(Account& account, Time began, bool bulk) {
    if (!bulk) {
      last_light_ = moves_bulk(account, began) ? last_light_ : began;
    } else if (began - last_light_ < 2 * kQuiet) {
      account.last_bulk = Clock::now();
      account.rests_until = account.last_bulk + std::min<Clock::duration>(
                                                    2 * (account.last_bulk - began), kLongestRest);
    } else {
      account.last_bulk = began;
    }
  }

  static bool moves_bulk(const Account& account, Time now) {
    return now - account.last_bulk < kStaysBulk;
  }

  [[nodiscard]] bool rests(const Account& account, Time now) const {
    return now < account.rests_until && now < std::max(last_light_, account.last_bulk) + kQuiet;
  }

 private:
  static constexpr std::chrono::microseconds kQuiet{100};  // after this, a light one is not busy
  static constexpr std::chrono::milliseconds kLongestRest{1};
  static constexpr std::chrono::milliseconds kStaysBulk{10};

  Time last_light_;
};

}  // namespace libzap
