#include <gmock/gmock.h>

#include "daemon/runtime/meter.hpp"
#include "support/repeats.hpp"

namespace libzap::test {
namespace {

TEST(Repeats, ABurstPassesAndTheRestAreCountedInTheNextPeriod) {
  Repeats repeats;
  const Repeats::Time start{std::chrono::hours(1)};
  unsigned passed = 0;
  for (int port = 0; port < 25; ++port) {
    passed += repeats.admit("lost port " + std::to_string(port), start) ? 1 : 0;
  }
  EXPECT_EQ(passed, Repeats::kBurst);
  EXPECT_TRUE(repeats.admit("something else", start));
  EXPECT_STREQ(
      repeats.admit("lost port 1", start + Repeats::kPeriod).value_or(Repeats::Remark()).data(),
      " (15 like this were left out)");
}

TEST(Meter, ItsRateIsOfTheLastTenWholeSeconds) {
  daemon::Meter meter;
  for (const int second : {100, 100, 105, 110, 111}) {
    meter.add(second);
  }
  EXPECT_EQ(meter.total(), 5U);
  EXPECT_DOUBLE_EQ(meter.per_second(111), 0.2);
  EXPECT_DOUBLE_EQ(meter.per_second(112), 0.3);
  EXPECT_DOUBLE_EQ(meter.per_second(122), 0);
}

}  // namespace
}  // namespace libzap::test
