#include "cli/main_loop.hpp"

#include <event2/event.h>
#include <sys/eventfd.h>

#include <csignal>
#include <cstdlib>

#include "cli/program.hpp"
#include "cli/room.hpp"
#include "support/owned.hpp"

namespace libzap::cli {
namespace {

void require(bool worked) {
  if (!worked) {
    throw Fatal(Exit::kFailed, "the main loop failed: {}", describe_errno(errno));
  }
}

void* reallocate(void* old, std::size_t size) {
  void* fresh = std::realloc(old, size);
  while (fresh == nullptr && size > 0 && make_room()) {
    fresh = std::realloc(old, size);
  }
  return fresh;
}

event_base* new_base() {
  event_set_mem_functions([](std::size_t size) { return reallocate(nullptr, size); }, reallocate,
                          std::free);
  const Owned<event_config, event_config_free> config(event_config_new());
  require(config != nullptr);
  // By its usual coarse clock, a timer could be some milliseconds early.
  event_config_set_flag(config.get(),
                        EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
  return event_base_new_with_config(config.get());
}

}  // namespace

MainLoop::Timer::Timer(MainLoop& loop, int source, short kind, Action action)
    : loop_(loop), action_(std::move(action)), handle_(nullptr, event_free) {
  // It runs a copy, as an action may destroy its timer.
  const auto call = [](int /*source*/, short /*kind*/, void* self) {
    static_cast<Timer*>(self)->loop_.perform(Action(static_cast<Timer*>(self)->action_));
  };
  handle_.reset(event_new(loop.base(), source, kind, call, this));
  require(handle_ != nullptr);
}

void MainLoop::Timer::start(std::chrono::microseconds delay) {
  const timeval interval{delay.count() / 1'000'000, delay.count() % 1'000'000};
  require(event_add(handle_.get(), &interval) == 0);
}

void MainLoop::Timer::start_at(std::chrono::steady_clock::time_point time) {
  const auto now = std::chrono::steady_clock::now();
  start(std::chrono::ceil<std::chrono::microseconds>(std::max(time, now) - now));
}

void MainLoop::Timer::stop() { event_del(handle_.get()); }

bool MainLoop::Timer::is_running() const {
  return event_pending(handle_.get(), EV_TIMEOUT, nullptr) != 0;
}

MainLoop::MainLoop()
    : base_(new_base(), event_base_free), doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  require(base_ && doorbell_);
  watch(doorbell_.get(), EV_READ, [this] { run_posted(); });
  for (const int signal : {SIGINT, SIGTERM}) {
    on_signal(signal, [this, signal] {
      say("Info", signal == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
      stopping_ = true;
    });
  }
}

void MainLoop::watch(int source, short kind, Action action) {
  const Timer& added = watches_.emplace_back(*this, source, static_cast<short>(kind | EV_PERSIST),
                                             std::move(action));
  require(event_add(added.handle_.get(), nullptr) == 0);
}

void MainLoop::on_signal(int signal, Action action) { watch(signal, EV_SIGNAL, std::move(action)); }

void MainLoop::post(Action action) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(action));
  if (posted_.size() == 1) {
    eventfd_write(doorbell_.get(), 1);
  }
}

void MainLoop::run_posted() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  std::unique_lock lock(mutex_);
  std::vector<Action> due = std::exchange(posted_, {});
  lock.unlock();
  for (Action& action : due) {
    perform(std::exchange(action, nullptr));
  }
}

void MainLoop::perform(const Action& action) noexcept {
  try {
    action();
  } catch (const std::exception&) {
    failure_ = failure_ ? failure_ : std::current_exception();
  }
}

void MainLoop::run_until(const std::function<bool()>& done) {
  while (!done()) {
    require(event_base_loop(base(), EVLOOP_ONCE) >= 0);
    if (failure_) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }
}

void MainLoop::run_pending() const { require(event_base_loop(base(), EVLOOP_NONBLOCK) >= 0); }

void MainLoop::run() {
  run_until([this] { return stopping_; });
}

}  // namespace libzap::cli
