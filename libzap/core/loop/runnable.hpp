#pragma once

#include <set>

#include "libzap/core/base/counted.hpp"
#include "libzap/core/loop/time_sharing.hpp"
#include "support/quick_mutex.hpp"
#include "support/time.hpp"

namespace libzap {

class IoThread;
class Runnable;

// A descriptor that a loop waits on, and for what (ZAP_TP_READABLE, ZAP_TP_WRITABLE).
struct Watch {
  Runnable* runnable = nullptr;
  int fd = -1;
  unsigned events = 0;
};

// Something to which an I/O thread gives turns, such as a listener or a connection. Other threads
// leave their requests under mutex_, and call schedule().
class Runnable : Immovable {
 public:
  using Alarms = std::set<std::pair<Time, Runnable*>>;

  void retain() { owner_.retain(); }
  void release() { owner_.release(); }

  // Asks the runnable to end soon, because its group is being freed. Any thread may call this.
  virtual void abort() = 0;

 protected:
  using Lock = std::unique_lock<QuickMutex>;

  // The loop retains `owner` while it has this runnable in a list.
  explicit Runnable(Counted& owner)
      : owner_(owner), spare_alarm_(Alarms{{kNever, this}}.extract({kNever, this})) {}
  ~Runnable() = default;

  // Asks for a turn, unless one is already due or no thread has been chosen yet.
  void schedule(Lock lock);
  void schedule() { schedule(Lock(mutex_)); }

  mutable QuickMutex mutex_;    // guards these two, and the requests that a subclass adds
  IoThread* runner_ = nullptr;  // the thread that gives the turns
  bool scheduled_ = false;      // run() clears this once it has taken the requests

 private:
  friend IoThread;

  // Only the I/O thread calls these.
  virtual void run(IoThread& thread) noexcept = 0;
  virtual void on_alarm(Time /*now*/) { schedule(); }
  virtual void on_ready(const Watch& /*watch*/, unsigned /*events*/) {}
  virtual void poll(bool /*cooling*/) {}

  Counted& owner_;

  // The runnable's place in the thread's lists.
  Runnable* next_to_run_ = nullptr;
  Runnable* next_hot_ = nullptr;
  Time hot_until_;
  TimeSharing::Account account_;
  Time alarm_ = kNever;
  Alarms::node_type spare_alarm_;  // so that setting an alarm does not allocate
  bool hot_ = false;
  bool busy_ = false;
};

}  // namespace libzap
