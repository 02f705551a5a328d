#pragma once

#include <map>

#include "daemon/collect/remote_daemon.hpp"
#include "daemon/runtime/semaphore.hpp"

namespace libzap::daemon {

// The connection that the mirrors of one `collect` entry share, on the main thread. After a failure
// it is *down* until reset().
class Uplink : Immovable {
 public:
  explicit Uplink(Workers& workers) : daemon(workers) {}

  // Throws Failure while it is down.
  void check() const { throw_if(failure_); }
  [[nodiscard]] const Outcome& failure() const { return failure_; }

  // The first cause stays, as it makes the other calls fail too.
  void note_failure(const Failure& failure) { failure_ = failure_.value_or(failure); }
  void reset() { failure_.reset(); }

  // These three make up its progress. work() runs a step that is the daemon's own.
  void note_answer() { answered_ = Clock::now(); }
  Task<region::Version> refresh(const RemoteDaemon::RegionHandle& region, zap_copy_t copy);
  Task<Outcome> work(Task<> step);
  bool has_got_on_since(Time time);

  RemoteDaemon daemon;

  // A large value has a turn of its own kind, so that it holds up no small one.
  Semaphore small_turns{64};
  Semaphore large_turns{4};

 private:
  Outcome failure_;
  Time answered_;
  std::map<zap_copy_t, std::uint64_t> refreshing_;  // how much each had moved at the last look
  unsigned working_ = 0;
};

}  // namespace libzap::daemon
