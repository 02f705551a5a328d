#pragma once

#include <zap/group.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <unordered_set>

#include "libzap/core/loop/io_thread.hpp"

struct zap_group {};

namespace libzap {

// Endpoints with loops of their own: zap_group_new(3). Each endpoint keeps this object.
class Group : public zap_group, public std::enable_shared_from_this<Group>, Immovable {
 public:
  static Group& make(const zap_group_options& options);
  explicit Group(const zap_group_options& options);

  // Ends its endpoints and its threads, and drops the application's reference.
  void shut_down();

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool passive() const { return passive_; }
  void check_own_process() const;

  // A runnable is a member from its start until its last callback. shut_down() ends the members.
  void add_member(Runnable& member);
  void remove_member(Runnable& member);

  // The least loaded, with one more endpoint counted.
  IoThread& choose_thread();

  // For a passive group. One waiting thread turns the loop, and the rest look on. False if the
  // deadline came first, but the loop is turned at least once.
  bool drive_until(const std::function<bool()>& done, Time deadline);
  bool progress(Time deadline);
  void wake();  // makes the waiting threads look again at what they wait for
  IoThread& loop() { return threads_.front(); }

 private:
  bool abort_members();
  void stop_threads();

  const bool passive_;
  const Settings settings_;
  const ForkGuard fork_guard_;
  std::list<IoThread> threads_;
  std::shared_ptr<Group> self_;

  std::mutex members_mutex_;
  std::condition_variable emptied_;
  std::unordered_set<Runnable*> members_;
  bool shutting_down_ = false;

  std::mutex driver_mutex_;
  std::condition_variable turned_;
  bool driven_ = false;
  std::atomic<unsigned> waiters_ = 0;
  std::atomic<std::uint64_t> eventful_turns_ = 0;
};

// The group's settings, or with null those of the environment.
Settings settings_in(const Group* group);

// Throws Failure if this thread would be waiting for itself. Null is the transports' own threads.
void check_may_wait(const Group* group);

// A negative time gives kNever, and 0 gives Time(), which has always passed.
Time deadline_after(int timeout_ms);

}  // namespace libzap
