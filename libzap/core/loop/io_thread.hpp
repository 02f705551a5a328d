#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "libzap/core/base/process.hpp"
#include "libzap/core/base/settings.hpp"
#include "libzap/core/loop/runnable.hpp"
#include "libzap/core/loop/thread_stats.hpp"
#include "support/chain.hpp"
#include "support/fd.hpp"

namespace libzap {

class Group;

// A polling thread yields this often, as it may be holding up the very thread that it waits for.
constexpr std::chrono::microseconds kYieldInterval{20};

// Where a thread runs and allocates.
struct Affinity {
  std::optional<cpu_set_t> cpus;
  int numa_node = -1;
};

// One thread's loop. A turn takes in what has arrived, and then runs each Runnable that has work.
//
// A connection that was active a moment ago is *hot*: the loop polls it directly, which spares the
// system call or the interrupt that a wait costs. When it cools, it is armed and polled once more.
class IoThread : Immovable {
 public:
  // While one lives, its thread is given no new endpoints. With null it does nothing.
  class Blocked : Immovable {
   public:
    explicit Blocked(IoThread* thread) : thread_(thread) { mark(true); }
    ~Blocked() { mark(false); }

   private:
    void mark(bool blocked) const {
      if (thread_ != nullptr) {
        thread_->blocked_ = blocked;
      }
    }

    IoThread* thread_;
  };

  explicit IoThread(const Group* group = nullptr) : group_(group) {}

  // Null on an application's thread, unless that is driving a passive group.
  static IoThread* current() { return current_; }

  // Whether this thread is in a loop of the group, or with null in one of the transports' own.
  static bool inside(const Group* group);

  // Under process_mutex().
  void start(const std::string& name, int pool, const Affinity& affinity = {});
  [[nodiscard]] bool serves(int pool) const;
  [[nodiscard]] bool reusable() const;
  [[nodiscard]] bool blocked() const { return blocked_; }
  bool request_stop();  // true if the caller must now join()

  // Returns 0 or an errno value. With no deadline it waits for as long as it takes.
  int join(const timespec* deadline);

  // In place of start(), for a loop with no thread of its own. One thread at a time drives it, by
  // turns, each of which says whether anything happened. park() ends a series of them.
  void open();
  bool drive(Time limit);
  void park();

  // Lets go of the runnables that have finished, once no thread is in the loop.
  void drain();

  // From any thread.
  void interrupt();
  int descriptor();  // from now on, it is readable whenever a parked loop has work
  [[nodiscard]] pthread_t handle() const { return handle_; }
  ThreadStats& stats() { return stats_; }
  [[gnu::noinline]] void enqueue(Runnable& runnable);  // takes over one reference to the runnable
  void update(Watch& watch, unsigned old_events);
  void forget(const Watch& watch);

  // From this thread.
  [[nodiscard]] Time now() const { return now_; }
  void set_alarm(Runnable& runnable, Time when);
  void heat(Runnable& runnable, PollMode mode, bool must_arm, bool moved_bulk);
  void remove(Runnable& runnable);

 private:
  enum class State : std::uint8_t { kStopped, kRunning, kStopping, kJoining };

  static inline thread_local IoThread* current_ = nullptr;

  void open_loop();
  void watch_edges(const Fd& fd);
  void loop();
  bool turn(Time limit);
  void wake();
  [[nodiscard]] int sleep_ms(Time limit) const;
  void wait(int timeout_ms);
  std::size_t poll_hot();
  void ring_alarms();
  bool run_queued();
  [[nodiscard]] bool rests(const Runnable& runnable) const {
    return sharing_.rests(runnable.account_, now_);
  }

  const Group* group_;
  ForkGuard fork_guard_;
  std::atomic<State> state_ = State::kStopped;
  std::atomic<bool> blocked_ = false;
  int pool_ = 0;
  pthread_t handle_ = 0;
  Fd epoll_;
  Fd doorbell_;
  ThreadStats stats_;
  int numa_node_ = -1;

  // For a loop that is driven.
  IoThread* outer_ = nullptr;  // from whose callback it is being driven
  Fd timer_;
  Time timer_set_for_ = kNever;
  std::atomic<bool> watched_ = false;
  std::atomic<bool> interrupted_ = false;

  std::mutex mailbox_mutex_;
  Chain<Runnable, &Runnable::next_to_run_> mailbox_;  // what other threads have queued
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> sleeping_ = false;

  Chain<Runnable, &Runnable::next_to_run_> queue_;
  Chain<Runnable, &Runnable::next_hot_> hot_;
  Runnable::Alarms alarms_;
  TimeSharing sharing_;
  std::size_t busy_endpoints_ = 0;
  Time now_;
  Time spin_until_;
  Time last_wait_;
  Time last_work_;
};

}  // namespace libzap
