#include "libzap/core/io_thread.hpp"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "libzap/core/endpoint.hpp"
#include "libzap/core/error.hpp"

namespace libzap {
namespace {

using namespace std::chrono_literals;

// Long enough to span a round trip on a cluster's network.
constexpr auto kAdaptiveSpin = 200us;
// A busy thread never sleeps, but its quiet endpoints still cool, so a turn stays short.
constexpr auto kBusyHeat = 10ms;
// While it polls hot endpoints, the loop looks at the other descriptors this often.
constexpr auto kWaitInterval = 10us;
// A spinning thread may be holding up the very peer or application that it waits for.
constexpr auto kYieldInterval = 20us;

constexpr std::size_t kEventsPerWait = 256;
constexpr std::size_t kLongestThreadName = 15;

thread_local IoThread* current_thread = nullptr;

Fd opened(int fd) {
  if (fd < 0) {
    throw system_failure("cannot start an I/O thread");
  }
  return Fd(fd);
}

}  // namespace

IoThread* IoThread::current() { return current_thread; }

void IoThread::start(const std::string& name, int pool) {
  epoll_ = opened(epoll_create1(EPOLL_CLOEXEC));
  if (!doorbell_) {
    doorbell_ = opened(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  }
  epoll_event edge{EPOLLIN | EPOLLET, {nullptr}};  // so the count need never be read
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, doorbell_.get(), &edge) != 0) {
    throw system_failure("cannot start an I/O thread");
  }
  stats_.publish(name, pool);
  pool_ = pool;
  state_ = State::kRunning;

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto entry = [](void* self) -> void* {
    static_cast<IoThread*>(self)->loop();
    return nullptr;
  };
  const int error = pthread_create(&handle_, nullptr, entry, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    state_ = State::kStopped;
    stats_.withdraw();
    throw system_failure("cannot start an I/O thread", error);
  }
}

bool IoThread::serves(int pool) const {
  return !generation_.inherited() && state_ == State::kRunning && pool_ == pool;
}

bool IoThread::reusable() const {
  return !generation_.inherited() && state_ == State::kStopped && stats_.endpoints == 0;
}

bool IoThread::request_stop() {
  if (generation_.inherited() || state_ == State::kStopped || state_ == State::kJoining) {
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

void IoThread::wake() {
  const NoCancellation no_cancellation;
  eventfd_write(doorbell_.get(), 1);
}

void IoThread::enqueue(Seat& seat) {
  if (this == current()) {
    queue_.push(&seat);
    return;
  }
  {
    const std::lock_guard lock(mailbox_mutex_);
    mailbox_.push(&seat);
    has_mail_ = true;
  }
  if (sleeping_.exchange(false)) {
    wake();
  }
}

void IoThread::update(Watch& watch, unsigned old_events) {
  epoll_event event{0, {&watch}};
  event.events |= (watch.events & ZAP_TP_READABLE) != 0 ? EPOLLIN : 0U;
  event.events |= (watch.events & ZAP_TP_WRITABLE) != 0 ? EPOLLOUT : 0U;
  if (watch.events == 0) {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, watch.fd, nullptr);
  } else if (epoll_ctl(epoll_.get(), old_events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watch.fd,
                       &event) != 0) {
    throw system_failure("cannot watch a descriptor");
  }
}

void IoThread::set_alarm(Seat& seat, Time when) {
  if (when != seat.alarm) {
    alarms_.erase({std::exchange(seat.alarm, kNever), &seat});
    if (when != kNever) {
      alarms_.emplace(when, &seat);
      seat.alarm = when;
    }
  }
}

void IoThread::heat(Seat& seat, PollMode mode, bool must_arm) {
  if (mode == PollMode::kAdaptive) {
    seat.hot_until = spin_until_ = now_ + kAdaptiveSpin;
  } else if (mode == PollMode::kBusy) {
    seat.hot_until = now_ + kBusyHeat;
    busy_endpoints_ += std::exchange(seat.busy, true) ? 0U : 1U;
  }
  // Polling a socket is a system call, so it beats one epoll_wait() only for a single socket.
  if (!seat.hot && (must_arm || (mode != PollMode::kSleep && hot_.empty()))) {
    seat.hot = true;
    seat.endpoint.hold();
    hot_.push(&seat);
  }
}

void IoThread::vacate(Seat& seat) {
  set_alarm(seat, kNever);
  seat.hot_until = {};
  busy_endpoints_ -= std::exchange(seat.busy, false) ? 1U : 0U;
}

void IoThread::loop() {
  current_thread = this;
  const std::string name = stats_.name() + (pool_ < 0 ? "_p" : "");
  pthread_setname_np(pthread_self(), name.substr(0, kLongestThreadName).c_str());
  stats_.adopt_this_thread();

  while (state_.load(std::memory_order_relaxed) == State::kRunning) {
    now_ = Clock::now();
    const int timeout_ms = sleep_ms();
    if (timeout_ms != 0 || hot_.empty() || now_ - last_wait_ >= kWaitInterval) {
      wait(timeout_ms);
      run_queued();
    }
    poll_hot();
    ring_alarms();
    run_queued();
    if (timeout_ms == 0 && now_ - last_work_ >= kYieldInterval) {
      sched_yield();
      last_work_ = now_;
    }
  }
}

int IoThread::sleep_ms() const {
  if (!queue_.empty() || !hot_.empty() || busy_endpoints_ > 0 || now_ < spin_until_) {
    return 0;
  }
  if (alarms_.empty()) {
    return -1;
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(alarms_.begin()->first - now_);
  return static_cast<int>(std::clamp<std::chrono::milliseconds>(left, 0ms, 1h).count());
}

void IoThread::wait(int timeout_ms) {
  const bool sleeps = timeout_ms != 0;
  if (sleeps) {
    sleeping_ = true;  // before the look at has_mail_, which enqueue() sets before it looks here
    timeout_ms = has_mail_ ? 0 : timeout_ms;
    stats_.wait_start();
  }
  std::array<epoll_event, kEventsPerWait> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  if (sleeps) {
    sleeping_ = false;
    stats_.wait_end();
    last_work_ = now_ = Clock::now();
  }
  last_wait_ = now_;

  // An endpoint is destroyed only after it has run, so every watch in this batch is still there.
  for (int index = 0; index < count; ++index) {
    const epoll_event& event = events[static_cast<std::size_t>(index)];
    if (const auto* watch = static_cast<const Watch*>(event.data.ptr)) {
      const unsigned readable = (event.events & ~EPOLLOUT) != 0 ? ZAP_TP_READABLE : 0;
      const unsigned writable = (event.events & ~EPOLLIN) != 0 ? ZAP_TP_WRITABLE : 0;
      watch->endpoint->on_ready(*watch, readable | writable);
    }
  }
}

void IoThread::poll_hot() {
  auto seats = std::move(hot_);
  while (Seat* seat = seats.pop()) {
    const bool cooling = now_ >= seat->hot_until;
    seat->endpoint.poll(cooling);
    if (cooling) {
      seat->hot = false;  // if that poll found something, the run that follows heats it again
      seat->endpoint.release();
    } else {
      hot_.push(seat);
    }
  }
}

void IoThread::ring_alarms() {
  while (!alarms_.empty() && alarms_.begin()->first <= now_) {
    Seat& seat = *alarms_.begin()->second;
    set_alarm(seat, kNever);
    seat.endpoint.on_alarm(now_);
  }
}

void IoThread::run_queued() {
  if (has_mail_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(mailbox_mutex_);
    queue_.append(mailbox_);
    has_mail_ = false;
  }
  // What these runs queue waits for the next turn, so that no endpoint can starve the rest.
  auto seats = std::move(queue_);
  while (Seat* seat = seats.pop()) {
    seat->endpoint.run(*this);
    seat->endpoint.release();
    last_work_ = now_;
  }
}

}  // namespace libzap
