#include "cli/main_loop.hpp"

#include <event2/event.h>

#include <csignal>

#include "cli/program.hpp"

namespace libzap::cli {

MainLoop::MainLoop() : base_(event_base_new(), event_base_free) {
  if (!base_) {
    throw Fatal(Exit::kFailed, "cannot start the main loop: {}", describe_errno(errno));
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    add(signal, nullptr, [this, signal] {
      say("Info", signal == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
      event_base_loopbreak(base_.get());
    });
  }
}

void MainLoop::every(std::chrono::milliseconds period, std::function<void()> action) {
  const timeval interval{period.count() / 1000, period.count() % 1000 * 1000};
  add(-1, &interval, std::move(action));
}

void MainLoop::add(int signal, const timeval* period, std::function<void()> action) {
  const auto call = [](int /*signal*/, short /*what*/, void* argument) {
    Handler& handler = *static_cast<Handler*>(argument);
    try {
      handler.action();
    } catch (const std::exception&) {
      handler.loop.failure_ = std::current_exception();
      event_base_loopbreak(handler.loop.base_.get());
    }
  };
  Handler& handler =
      handlers_.emplace_back(Handler{*this, std::move(action), {nullptr, event_free}});
  const short kind = signal < 0 ? EV_PERSIST : EV_PERSIST | EV_SIGNAL;
  handler.handle.reset(event_new(base_.get(), signal, kind, call, &handler));
  if (!handler.handle || event_add(handler.handle.get(), period) != 0) {
    throw Fatal(Exit::kFailed, "cannot add to the main loop: {}", describe_errno(errno));
  }
}

void MainLoop::run() {
  if (event_base_dispatch(base_.get()) < 0) {
    throw Fatal(Exit::kFailed, "the main loop failed: {}", describe_errno(errno));
  }
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

}  // namespace libzap::cli
