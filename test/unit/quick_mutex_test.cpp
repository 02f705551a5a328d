#include "support/quick_mutex.hpp"

#include <gmock/gmock.h>

#include <thread>

namespace libzap::test {
namespace {

// An owner that yields makes the others spin, and then sleep. A missed wake-up would hang the test.
TEST(QuickMutex, NoTwoThreadsHaveItAtOnce) {
  constexpr int kThreads = 6;
  constexpr int kTurns = 20'000;
  QuickMutex mutex;
  int count = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int turn = 0; turn < kTurns; ++turn) {
        const std::lock_guard lock(mutex);
        const int before = count;
        if (turn % 1000 == 0) {
          std::this_thread::yield();
        }
        count = before + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, kThreads * kTurns);
}

}  // namespace
}  // namespace libzap::test
