#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "libzap/core/base/process.hpp"
#include "libzap/core/base/settings.hpp"
#include "libzap/core/loop/thread_stats.hpp"
#include "support/chain.hpp"
#include "support/fd.hpp"

namespace libzap {

class Endpoint;
class Group;

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
constexpr Time kNever = Time::max();

// A descriptor that an endpoint waits on, and for what (ZAP_TP_READABLE, ZAP_TP_WRITABLE).
struct Watch {
  Endpoint* endpoint = nullptr;
  int fd = -1;
  unsigned events = 0;
};

// Where a thread runs and allocates.
struct Affinity {
  std::optional<cpu_set_t> cpus;
  int numa_node = -1;
};

struct LoopEntry;
using Alarms = std::set<std::pair<Time, LoopEntry*>>;

// An endpoint's place in its thread's lists. Only IoThread looks inside.
struct LoopEntry {
  explicit LoopEntry(Endpoint& owner)
      : endpoint(owner), spare_alarm(Alarms{{kNever, this}}.extract({kNever, this})) {}

  Endpoint& endpoint;
  LoopEntry* next_to_run = nullptr;
  LoopEntry* next_hot = nullptr;
  Time hot_until;
  Time alarm = kNever;
  Alarms::node_type spare_alarm;  // so that setting one does not allocate
  bool hot = false;
  bool busy = false;
};

// One thread's loop. A turn takes in what has arrived, and then runs each endpoint that has work.
//
// An endpoint that was active a moment ago is *hot*: the loop polls it directly, which spares the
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

  // Lets go of the endpoints that have finished, once no thread is in the loop.
  void drain();

  // From any thread.
  void interrupt();
  int descriptor();  // from now on, it is readable whenever a parked loop has work
  [[nodiscard]] pthread_t handle() const { return handle_; }
  ThreadStats& stats() { return stats_; }
  [[gnu::noinline]] void enqueue(LoopEntry& entry);  // takes over one hold on the endpoint
  void update(Watch& watch, unsigned old_events);
  void forget(const Watch& watch);

  // From this thread.
  [[nodiscard]] Time now() const { return now_; }
  void set_alarm(LoopEntry& entry, Time when);
  void heat(LoopEntry& entry, PollMode mode, bool must_arm);
  void remove(LoopEntry& entry);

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
  Chain<LoopEntry, &LoopEntry::next_to_run> mailbox_;  // what other threads have queued
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> sleeping_ = false;

  Chain<LoopEntry, &LoopEntry::next_to_run> queue_;
  Chain<LoopEntry, &LoopEntry::next_hot> hot_;
  Alarms alarms_;
  std::size_t busy_endpoints_ = 0;
  Time now_;
  Time spin_until_;
  Time last_wait_;
  Time last_work_;
};

}  // namespace libzap
