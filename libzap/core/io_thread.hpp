#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "libzap/core/process.hpp"
#include "libzap/core/settings.hpp"
#include "libzap/core/thread_stats.hpp"
#include "support/chain.hpp"
#include "support/fd.hpp"

namespace libzap {

class Endpoint;

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
constexpr Time kNever = Time::max();

// A descriptor that an endpoint waits on, and for what (ZAP_TP_READABLE, ZAP_TP_WRITABLE).
struct Watch {
  Endpoint* endpoint = nullptr;
  int fd = -1;
  unsigned events = 0;
};

// An endpoint's place in its thread's lists. Only IoThread looks inside.
struct Seat {
  explicit Seat(Endpoint& owner) : endpoint(owner) {}

  Endpoint& endpoint;
  Seat* next_to_run = nullptr;
  Seat* next_hot = nullptr;
  Time hot_until;
  Time alarm = kNever;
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

  // Null on an application's thread.
  static IoThread* current();

  // Under process_mutex().
  void start(const std::string& name, int pool);
  [[nodiscard]] bool serves(int pool) const;
  [[nodiscard]] bool reusable() const;
  [[nodiscard]] bool blocked() const { return blocked_; }
  bool request_stop();  // true if the caller must now join()

  // Returns 0 or an errno value. With no deadline it waits for as long as it takes.
  int join(const timespec* deadline);

  // From any thread.
  [[nodiscard]] pthread_t handle() const { return handle_; }
  ThreadStats& stats() { return stats_; }
  void enqueue(Seat& seat);  // takes over one hold on the endpoint
  void update(Watch& watch, unsigned old_events);

  // From this thread.
  [[nodiscard]] Time now() const { return now_; }
  void set_alarm(Seat& seat, Time when);
  void heat(Seat& seat, PollMode mode, bool must_arm);
  void vacate(Seat& seat);

 private:
  enum class State : std::uint8_t { kStopped, kRunning, kStopping, kJoining };

  void loop();
  void wake();
  [[nodiscard]] int sleep_ms() const;
  void wait(int timeout_ms);
  void poll_hot();
  void ring_alarms();
  void run_queued();

  Generation generation_;
  std::atomic<State> state_ = State::kStopped;
  std::atomic<bool> blocked_ = false;
  int pool_ = 0;
  pthread_t handle_ = 0;
  Fd epoll_;
  Fd doorbell_;
  ThreadStats stats_;

  std::mutex mailbox_mutex_;
  Chain<Seat, &Seat::next_to_run> mailbox_;  // what other threads have queued
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> sleeping_ = false;

  Chain<Seat, &Seat::next_to_run> queue_;
  Chain<Seat, &Seat::next_hot> hot_;
  std::set<std::pair<Time, Seat*>> alarms_;
  std::size_t busy_endpoints_ = 0;
  Time now_;
  Time spin_until_;
  Time last_wait_;
  Time last_work_;
};

}  // namespace libzap
