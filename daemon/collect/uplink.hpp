#pragma once

#include "daemon/collect/remote_daemon.hpp"
#include "daemon/runtime/semaphore.hpp"

namespace libzap::daemon {

// The connection that the mirrors of one `collect` entry share, on the main thread. After a failure
// it is *down* until reset().
class Uplink : Immovable {
 public:
  Uplink(Workers& workers, const Collection& entry) : daemon(workers, entry) {}

  // Throws Failure while it is down.
  void check() const { throw_if(failure_); }
  [[nodiscard]] const Outcome& failure() const { return failure_; }

  // The first cause stays, as it makes the other calls fail too.
  void note_failure(const Failure& failure) { failure_ = failure_.value_or(failure); }
  void reset() { failure_.reset(); }

  // These make up its progress, as Feed::Owner asks for it. work() runs one step of that work.
  void note_answer() { answered_ = Clock::now(); }
  Task<Outcome> work(Task<> step) {
    const auto end_work = [](Uplink* self) { --self->working_; };
    ++working_;
    const std::unique_ptr<Uplink, decltype(end_work)> working(this, end_work);
    const Outcome failure = co_await outcome_of(std::move(step));
    note_answer();
    co_return failure;
  }
  [[nodiscard]] bool has_got_on_since(Time time) const { return working_ > 0 || answered_ >= time; }

  RemoteDaemon daemon;

  // A large value has a turn of its own kind, so that it holds up no small one.
  Semaphore small_turns{64};
  Semaphore large_turns{4};

 private:
  Outcome failure_;
  Time answered_;
  unsigned working_ = 0;
};

}  // namespace libzap::daemon
