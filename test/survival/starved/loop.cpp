// starved-loop: zapd's main loop and reserve, when libevent is the first to be refused memory.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <latch>
#include <optional>
#include <thread>

#include "cli/main_loop.hpp"
#include "cli/room.hpp"
#include "daemon/runtime/reserve.hpp"

namespace libzap::test {
namespace {

void forbid_growth() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages >> pages >> pages >> pages >> pages;
  const rlimit limit{pages * getpagesize(), pages * getpagesize()};
  setrlimit(RLIMIT_DATA, &limit);
}

void starve() {
  cli::MainLoop loop;
  daemon::reserve::install();
  std::vector<std::optional<cli::MainLoop::Timer>> timers(20'000);
  std::latch spent(1);
  unsigned tries = 0;
  // As one that was refused at the same moment, and came second to the reserve.
  std::jthread rival([&] {
    spent.wait();
    while (tries < 5 && cli::make_room()) {
      ++tries;
    }
  });
  forbid_growth();
  std::size_t fired = 0;
  try {
    for (auto& timer : timers) {
      timer.emplace(loop, [&fired] { ++fired; }).start({});
    }
    loop.run_until([&] { return fired == timers.size(); });
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
  }
  spent.count_down();
  rival.join();
  std::cout << fired << " timers fired; tries left to another thread: " << tries << '\n';
  daemon::reserve::require();
}

}  // namespace
}  // namespace libzap::test

int main() {
  try {
    libzap::test::starve();
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
  }
}
