#pragma once

#include <chrono>
#include <ctime>

namespace libzap {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

constexpr Time kNever = Time::max();

// A time that is no earlier than now, and later by a few ticks of the kernel at most. It costs a
// fraction of Clock::now().
inline Time soon() {
  constexpr std::chrono::milliseconds kTwoLongestTicks{20};
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return Time(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec) +
              kTwoLongestTicks);
}

}  // namespace libzap
