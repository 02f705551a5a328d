#include "daemon/runtime/scheduler.hpp"

#include <event2/event.h>
#include <sys/eventfd.h>

#include "daemon/runtime/log.hpp"

namespace libzap::daemon {
namespace {

Fd new_doorbell() {
  Fd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell) {
    throw system_failure("cannot start the main loop");
  }
  return doorbell;
}

}  // namespace

Scheduler::Scheduler(cli::MainLoop& loop)
    : loop_(loop),
      doorbell_(new_doorbell()),
      ready_(loop, doorbell_.get(), EV_READ | EV_PERSIST, [this] { on_ready(); }) {
  arm();
}

void Scheduler::wake() noexcept { eventfd_write(doorbell_.get(), 1); }

void Scheduler::on_ready() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  armed_for_ = kNever;  // libevent has restarted the timer
  run_ready();
  arm();
}

// A timer that fires too early does no harm, so it is only ever brought forward.
void Scheduler::arm() {
  constexpr std::chrono::hours kLongest{24};
  if (armed_for_ == kNever || next_deadline() < armed_for_) {
    armed_for_ = std::min(next_deadline(), Clock::now() + kLongest);
    ready_.start_at(armed_for_);
  }
}

void Scheduler::spawn(Task<> task) {
  supervise(std::move(task)).start(*this);
  arm();
}

Detached Scheduler::supervise(Task<> task) {
  ++tasks_;
  try {
    co_await task;
  } catch (const std::exception& error) {
    if (!is_cancelled()) {
      outcome_of([&] { log::error("{}", error.what()); });
    }
  }
  --tasks_;
}

void Scheduler::finish_all() {
  cancel_waits("the daemon is stopping");
  wake();
  loop_.run_until([this] { return tasks_ == 0; });
  cancel_waits(nullptr);
}

void TaskGroup::spawn(Task<> task) { scheduler_.spawn(run_member(state_, std::move(task))); }

Task<> TaskGroup::run_member(std::shared_ptr<State> state, Task<> task) {
  ++state->unfinished;
  Outcome outcome;
  try {
    co_await task;
  } catch (const std::exception&) {
    outcome = current_failure();
  }
  --state->unfinished;
  state->task_ended.notify_all();
  state->add_failure(outcome);
}

Task<> TaskGroup::join() {
  while (state_->unfinished > 0) {
    co_await state_->task_ended.wait();
  }
  throw_if(state_->failure);
}

void TaskGroup::State::add_failure(const Outcome& outcome) {
  constexpr std::size_t kLongestText = 1000;
  if (outcome && !failure) {
    failure = outcome;
  } else if (outcome && failure && std::string_view(failure->what()).size() < kLongestText) {
    failure = Failure(failure->status(), "{}; {}", failure->what(), outcome->what());
  }
}

}  // namespace libzap::daemon
