// The rules by which threads poll, and share their time.
#include <gtest/gtest.h>

#include "libzap/core/endpoint/caller_polling.hpp"
#include "libzap/core/loop/time_sharing.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;

TEST(CallerPolling, ItIsSeldomTriedWhileItFailsAndComesBackOnceItPays) {
  CallerPolling polling;
  int polls = 0;
  for (int call = 0; call < 10'000; ++call) {
    if (polling.is_due()) {
      ++polls;
      polling.note_failure();
    }
  }
  EXPECT_LT(polls, 25);
  while (!polling.is_due()) {
  }
  polling.note_success(Clock::now());
  EXPECT_TRUE(polling.is_due());
}

TEST(CallerPolling, OnlyARunOfCallsBorrowsTheLinkAndOnlyWhileItLasts) {
  CallerPolling polling;
  Time now = Clock::now();
  const auto call_every = [&](Clock::duration gap) {
    for (int call = 0; call < 20; ++call) {
      polling.note_success(now += gap);
    }
  };
  call_every(10ms);
  EXPECT_EQ(polling.loan_end(now), kNever);
  call_every(20us);
  EXPECT_LT(polling.loan_end(now), now + 10ms);
  EXPECT_EQ(polling.loan_end(now + 10ms), kNever);
  polling.end_loan();
  EXPECT_EQ(polling.loan_end(now), kNever);
}

TEST(TimeSharing, BulkRestsOnlyWhileALightConnectionIsBusyAndNeverForLong) {
  TimeSharing sharing;
  TimeSharing::Account light;
  TimeSharing::Account bulk;
  const Time began = Clock::now() - 1s;
  sharing.note_turn(bulk, began, true);
  sharing.note_turn(bulk, began, false);
  sharing.note_turn(bulk, began, true);
  EXPECT_FALSE(sharing.rests(bulk, began));

  sharing.note_turn(light, began, false);
  sharing.note_turn(bulk, began, true);
  const Time ended = bulk.last_bulk;
  EXPECT_TRUE(sharing.rests(bulk, ended + 50us));
  EXPECT_FALSE(sharing.rests(bulk, ended + 500us));
  sharing.note_turn(light, ended + 490us, false);
  EXPECT_TRUE(sharing.rests(bulk, ended + 500us));
  sharing.note_turn(light, ended + 2ms, false);
  EXPECT_FALSE(sharing.rests(bulk, ended + 2ms));
}

}  // namespace
}  // namespace libzap::test
