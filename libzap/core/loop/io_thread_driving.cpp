// Who turns a loop: a thread of its own, or the threads that wait for it.
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "libzap/core/base/error.hpp"
#include "libzap/core/loop/io_thread.hpp"
#include "support/signals.hpp"

namespace libzap {
namespace {

constexpr std::size_t kLongestThreadName = 15;

// Where a container forbids it, memory still comes from the node that the thread runs on.
void prefer_memory_of(int node) {
  cpu_set_t nodes{};  // the same kind of mask
  CPU_SET(static_cast<unsigned>(node), &nodes);
  syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, CPU_SETSIZE);
}

}  // namespace

bool IoThread::inside(const Group* group) {
  const IoThread* loop = current_;
  while (loop != nullptr && loop->group_ != group) {
    loop = loop->outer_;
  }
  return loop != nullptr;
}

void IoThread::start(const std::string& name, int pool, const Affinity& affinity) {
  open_loop();
  stats_.publish(name, pool);
  pool_ = pool;
  numa_node_ = affinity.numa_node;
  state_ = State::kRunning;

  const BlockedSignals blocked;
  const auto entry = [](void* self) -> void* {
    static_cast<IoThread*>(self)->loop();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (affinity.cpus) {
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), &*affinity.cpus);
  }
  const int error = pthread_create(&handle_, &attributes, entry, this);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    state_ = State::kStopped;
    stats_.withdraw();
    throw error == EINVAL ? Failure(ZAP_ERR_PARAMETER, "this process may not use those CPUs")
                          : system_failure("cannot start an I/O thread", error);
  }
}

bool IoThread::serves(int pool) const {
  return !fork_guard_.inherited() && state_ == State::kRunning && pool_ == pool;
}

bool IoThread::reusable() const {
  return !fork_guard_.inherited() && state_ == State::kStopped && stats_.endpoints == 0;
}

bool IoThread::request_stop() {
  if (fork_guard_.inherited() || state_ == State::kStopped || state_ == State::kJoining) {
    return false;
  }
  state_ = State::kJoining;
  wake();
  return true;
}

int IoThread::join(const timespec* deadline) {
  int error = EDEADLK;
  if (this != current()) {
    error = deadline == nullptr ? pthread_join(handle_, nullptr)
                                : pthread_timedjoin_np(handle_, nullptr, deadline);
  }
  if (error == 0) {
    stats_.withdraw();
  }
  state_ = error == 0 ? State::kStopped : State::kStopping;
  return error;
}

void IoThread::loop() {
  const NoCancellation no_cancellation;  // once, so that the callbacks' calls need not
  current_ = this;
  const std::string name = stats_.name() + (pool_ < 0 ? "_p" : "");
  pthread_setname_np(pthread_self(), name.substr(0, kLongestThreadName).c_str());
  if (numa_node_ >= 0) {
    prefer_memory_of(numa_node_);
  }
  stats_.adopt_this_thread();
  while (state_.load(std::memory_order_relaxed) == State::kRunning) {
    now_ = Clock::now();
    turn(kNever);
  }
}

void IoThread::open() {
  open_loop();
  timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  watch_edges(timer_);
}

bool IoThread::drive(Time limit) {
  outer_ = std::exchange(current_, this);
  sleeping_.store(false, std::memory_order_relaxed);
  now_ = Clock::now();
  // What was submitted since the last turn leaves before anything is waited for.
  bool happened = run_queued() || interrupted_;
  happened = turn(happened ? now_ : limit) || happened;
  current_ = outer_;
  return (interrupted_ && interrupted_.exchange(false)) || happened;
}

void IoThread::park() {
  if (!watched_) {
    return;
  }
  outer_ = std::exchange(current_, this);
  for (Runnable* runnable = hot_.front(); runnable != nullptr; runnable = runnable->next_hot_) {
    runnable->hot_until_ = {};
  }
  poll_hot();
  current_ = outer_;
  const Time alarm = alarms_.empty() ? kNever : alarms_.begin()->first;
  if (std::exchange(timer_set_for_, alarm) != alarm) {
    constexpr std::int64_t kSecondNs = 1'000'000'000;
    const std::int64_t ns =
        alarm == kNever ? 0 : std::chrono::nanoseconds(alarm.time_since_epoch()).count();
    const itimerspec setting{{}, {ns / kSecondNs, ns % kSecondNs}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
  sleeping_ = true;  // before the look at has_mail_, as in wait()
  if (!queue_.empty() || has_mail_ || alarm <= now_) {
    wake();
  }
}

void IoThread::drain() {
  now_ = Clock::now();
  run_queued();
  poll_hot();
}

void IoThread::interrupt() {
  interrupted_ = true;
  wake();
}

int IoThread::descriptor() {
  if (!watched_.exchange(true)) {
    wake();  // the turn that follows ends in a park
  }
  return epoll_.get();
}

}  // namespace libzap
