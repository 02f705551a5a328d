// Preloaded into a program, this sets its wall clock off by ZAP_TEST_HOURS.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* now) {
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, now));
  if (clock == CLOCK_REALTIME_COARSE) {
    const char* hours = secure_getenv("ZAP_TEST_HOURS");
    now->tv_sec += hours == nullptr ? 0 : 3600 * std::strtol(hours, nullptr, 10);
  }
  return result;
}
