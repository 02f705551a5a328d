#include "transports/fabric/exit_gate.hpp"

#include <atomic>
#include <chrono>
#include <thread>

namespace libzap::fabric {
namespace {

constexpr unsigned kShut = 1U << 31U;
std::atomic<unsigned> active_calls;  // their number, and kShut

// This runs after the program's exit handlers, and before the destructors of what the plugin links.
// The wait is bounded, as a child of fork() counts the calls of threads that it does not have.
[[gnu::destructor]] void shut_gate() {
  using namespace std::chrono_literals;
  active_calls |= kShut;
  for (auto waited = 0ms; active_calls != kShut && waited < 2s; ++waited) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

CallGuard::CallGuard() : open_((active_calls++ & kShut) == 0) {}

CallGuard::~CallGuard() { --active_calls; }

}  // namespace libzap::fabric
