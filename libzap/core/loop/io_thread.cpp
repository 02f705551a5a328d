// The loop: waiting, polling, alarms and the queue of runnables.
#include "libzap/core/loop/io_thread.hpp"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <zap/transport.h>

#include <algorithm>
#include <array>

#include "libzap/core/base/error.hpp"

namespace libzap {
namespace {

using namespace std::chrono_literals;

// Long enough to span a round trip on a cluster's network.
constexpr auto kAdaptiveSpin = 200us;
// A busy thread never sleeps, but its quiet endpoints still cool, so a turn stays short.
constexpr auto kBusyHeat = 10ms;
// While it polls hot endpoints, the loop looks at the other descriptors this often.
constexpr auto kWaitInterval = 10us;

// An idle loop polls this many times for each reading of the clock, which costs as much as a poll.
constexpr std::size_t kPollsPerTurn = 16;
constexpr std::size_t kEventsPerWait = 256;

}  // namespace

void IoThread::open_loop() {
  epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_) {
    throw system_failure("cannot start an I/O loop");
  }
  if (!doorbell_) {
    doorbell_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  }
  watch_edges(doorbell_);
}

// Only edges, so that it need never be read.
void IoThread::watch_edges(const Fd& fd) {
  epoll_event edge{EPOLLIN | EPOLLET, {nullptr}};
  if (!fd || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &edge) != 0) {
    throw system_failure("cannot start an I/O loop");
  }
}

void IoThread::wake() {
  const NoCancellation no_cancellation;
  eventfd_write(doorbell_.get(), 1);
}

void IoThread::enqueue(Runnable& runnable) {
  if (this == current()) {
    queue_.push(&runnable);
    return;
  }
  {
    const std::lock_guard lock(mailbox_mutex_);
    mailbox_.push(&runnable);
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
    forget(watch);
  } else if (epoll_ctl(epoll_.get(), old_events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watch.fd,
                       &event) != 0) {
    throw system_failure("cannot watch a descriptor");
  }
}

void IoThread::forget(const Watch& watch) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, watch.fd, nullptr);
}

void IoThread::set_alarm(Runnable& runnable, Time when) {
  if (when != runnable.alarm_) {
    if (runnable.alarm_ != kNever) {
      runnable.spare_alarm_ = alarms_.extract({std::exchange(runnable.alarm_, kNever), &runnable});
    }
    if (when != kNever) {
      runnable.spare_alarm_.value().first = when;
      alarms_.insert(std::move(runnable.spare_alarm_));
    }
    runnable.alarm_ = when;
  }
}

void IoThread::heat(Runnable& runnable, PollMode mode, bool must_arm, bool moved_bulk) {
  if (mode != PollMode::kSleep) {
    sharing_.note_turn(runnable.account_, now_, moved_bulk);
  }
  if (mode == PollMode::kAdaptive) {
    runnable.hot_until_ = spin_until_ = now_ + kAdaptiveSpin;
  } else if (mode == PollMode::kBusy) {
    runnable.hot_until_ = now_ + kBusyHeat;
    busy_endpoints_ += std::exchange(runnable.busy_, true) ? 0U : 1U;
  }
  // Polling a socket is a system call, so it beats one epoll_wait() only for a single socket.
  // It also takes the socket's lock, which holds up a stream of large packets.
  if (!must_arm && TimeSharing::moves_bulk(runnable.account_, now_)) {
    runnable.hot_until_ = {};
  } else if (!runnable.hot_ && (must_arm || (mode != PollMode::kSleep && hot_.empty()))) {
    runnable.hot_ = true;
    runnable.retain();
    hot_.push(&runnable);
  }
}

void IoThread::remove(Runnable& runnable) {
  set_alarm(runnable, kNever);
  runnable.hot_until_ = {};
  runnable.account_ = {};
  busy_endpoints_ -= std::exchange(runnable.busy_, false) ? 1U : 0U;
}

// It sleeps only at its start, and not past `limit`.
bool IoThread::turn(Time limit) {
  const int timeout_ms = sleep_ms(limit);
  bool worked = false;
  if (timeout_ms != 0 || hot_.empty() || now_ - last_wait_ >= kWaitInterval) {
    wait(timeout_ms);
    worked = run_queued();
  }
  for (std::size_t polls = poll_hot(); now_ < limit && polls < kPollsPerTurn && !hot_.empty() &&
                                       !worked && queue_.empty() && !has_mail_;) {
    polls += poll_hot();
  }
  ring_alarms();
  worked = run_queued() || worked;
  if (timeout_ms == 0 && now_ < limit && now_ - last_work_ >= kYieldInterval) {
    sched_yield();
    last_work_ = now_;
  }
  return worked;
}

int IoThread::sleep_ms(Time limit) const {
  if (!queue_.empty() || !hot_.empty() || busy_endpoints_ > 0 || now_ < spin_until_) {
    return 0;
  }
  const Time until = alarms_.empty() ? limit : std::min(limit, alarms_.begin()->first);
  if (until == kNever) {
    return -1;
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - now_);
  return static_cast<int>(std::clamp<std::chrono::milliseconds>(left, 0ms, 1h).count());
}

void IoThread::wait(int timeout_ms) {
  const bool sleeps = timeout_ms != 0;
  if (sleeps) {
    sleeping_ = true;  // before the look at has_mail_, which enqueue() sets before it looks here
    timeout_ms = has_mail_ ? 0 : timeout_ms;
  }
  const bool measured = sleeps && !timer_;  // a loop that is driven has no thread to account for
  if (measured) {
    stats_.wait_start();
  }
  std::array<epoll_event, kEventsPerWait> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  if (measured) {
    stats_.wait_end();
  }
  if (sleeps) {
    sleeping_ = false;
    last_work_ = now_ = Clock::now();
  }
  last_wait_ = now_;

  // A runnable is destroyed only after it has run, so every watch in this batch is still there.
  for (int index = 0; index < count; ++index) {
    const epoll_event& event = events[static_cast<std::size_t>(index)];
    if (const auto* watch = static_cast<const Watch*>(event.data.ptr);
        watch != nullptr && !rests(*watch->runnable)) {
      const unsigned readable = (event.events & ~EPOLLOUT) != 0 ? ZAP_TP_READABLE : 0;
      const unsigned writable = (event.events & ~EPOLLIN) != 0 ? ZAP_TP_WRITABLE : 0;
      watch->runnable->on_ready(*watch, readable | writable);
    }
  }
}

// Returns how many it has polled.
std::size_t IoThread::poll_hot() {
  std::size_t count = 0;
  auto runnables = std::move(hot_);
  while (Runnable* runnable = runnables.pop()) {
    ++count;
    const bool cooling = now_ >= runnable->hot_until_;
    if (cooling || !rests(*runnable)) {
      runnable->poll(cooling);
    }
    if (cooling) {
      runnable->hot_ = false;  // if that poll found something, the run that follows heats it again
      runnable->release();
    } else {
      hot_.push(runnable);
    }
  }
  return count;
}

void IoThread::ring_alarms() {
  while (!alarms_.empty() && alarms_.begin()->first <= now_) {
    Runnable& runnable = *alarms_.begin()->second;
    set_alarm(runnable, kNever);
    runnable.on_alarm(now_);
  }
}

bool IoThread::run_queued() {
  if (has_mail_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(mailbox_mutex_);
    queue_.append(mailbox_);
    has_mail_ = false;
  }
  // What these runs queue waits for the next turn, so that no runnable can starve the rest.
  auto runnables = std::move(queue_);
  bool any = false;
  while (Runnable* runnable = runnables.pop()) {
    if (rests(*runnable)) {
      queue_.push(runnable);
      continue;
    }
    any = true;
    runnable->run(*this);
    runnable->release();
    last_work_ = now_;
  }
  return any;
}

}  // namespace libzap
