#pragma once

#include <chrono>

namespace libzap {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

constexpr Time kNever = Time::max();

}  // namespace libzap
