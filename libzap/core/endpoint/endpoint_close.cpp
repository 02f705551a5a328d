// Closing, and the one path by which every endpoint ends.
#include <thread>

#include "libzap/core/endpoint/endpoint.hpp"
#include "support/units.hpp"

namespace libzap {

void Endpoint::close(Closing how) {
  if (fork_guard_.inherited()) {
    return;
  }
  const Held held(*this);

  Lock lock(mutex_);
  if (state_ == ZAP_EP_INIT) {
    return;
  }
  if (phase_ == Phase::kUndecided) {
    phase_ = Phase::kRefusing;
  }
  const Phase phase = phase_;
  closing_ = std::max(closing_.load(), phase == Phase::kOpen ? how : Closing::kAbort);
  if (state_ == ZAP_EP_CONNECTED || state_ == ZAP_EP_LISTENING) {
    state_ = ZAP_EP_CLOSE;
  }
  if (phase == Phase::kAnswering) {
    return;  // the answer schedules it
  }
  schedule(std::move(lock));

  if (phase == Phase::kListening) {  // so that its port is free on return
    const std::lock_guard link_lock(*link_);
    link_->stop();
  } else if (phase == Phase::kOpen && how == Closing::kDrain && thread_ != IoThread::current()) {
    drain_from_outside();
  }
}

// The caller may exit next, so its messages must leave first. But it may also hold a lock
// that a callback is waiting for, so it drives the link itself rather than wait for the link's
// thread.
void Endpoint::drain_from_outside() {
  using namespace std::chrono_literals;
  // Once all is in the kernel, a peer that has stalled is left to the link's thread.
  constexpr auto kLongestLinger = 500ms;
  std::uint64_t advances = 0;
  Time last_advance = Clock::now();
  for (auto pause = 0us;; std::this_thread::sleep_for(pause)) {
    const std::lock_guard lock(*link_);
    apply_requests(false);
    link_->progress(-1, ZAP_TP_READABLE | ZAP_TP_WRITABLE);
    const bool advanced = std::exchange(advances, link_->advances()) != link_->advances();
    last_advance = advanced ? Clock::now() : last_advance;
    const auto waited = Clock::now() - last_advance;
    if (waited >= settings_.peer_timeout) {
      time_out(Watchdog::Wait::kClose);
    }
    if (link_->ended()) {
      link_->stop();
    }
    if (link_->ended() || (link_->lingering() && waited >= kLongestLinger)) {
      break;
    }
    pause = advanced ? 0us : std::min(2 * pause + 20us, 1000us);
  }
  schedule(Lock(mutex_));
}

// Hands the link what the application has asked for. The caller has the link's lock.
void Endpoint::apply_requests(bool running) {
  Lock lock(mutex_);
  ItemChain ops = std::move(inbox_);
  const Closing closing = closing_;
  if (running) {
    scheduled_ = false;  // a request from now on needs another run
  }
  lock.unlock();

  if (closing == Closing::kAbort) {
    link_->end(phase_ == Phase::kHandshake ? ZAP_ERR_CONNECT : ZAP_ERR_OK, "this side closed it");
  } else if (closing == Closing::kOverflow) {
    link_->end_with(ZAP_ERR_FLUSH, [&] {
      return fmt::format("more than {} was queued for the peer; slow down, or raise {}",
                         format_size(settings_.queue_max),
                         group_ ? "the group's queue_max" : "ZAP_QUEUE_MAX");
    });
  }
  link_->transmit(std::move(ops));
  if (closing == Closing::kDrain) {
    link_->close();
  }
}

std::string Endpoint::explain(const Link::Ending& ending) const {
  if (phase_ == Phase::kListening) {
    return fmt::format("the listener on {} ended: {}", text_of(&Names::local),
                       ending.cause.empty() ? "this side closed it" : ending.cause);
  }
  if (phase_ == Phase::kOpen) {
    return fmt::format("the connection with {} ended: {}", peer_text(), ending.cause);
  }
  return fmt::format("cannot {} {}: {}", active_ ? "connect to" : "accept", peer_text(),
                     ending.cause);
}

// Flushes what is pending, delivers one terminal event, and drops the library's reference.
void Endpoint::finish(IoThread& thread) {
  thread.remove(seat_);
  report_outstanding(thread, 0);
  const Phase phase = phase_;
  {
    const std::lock_guard lock(*link_);
    link_->stop();
  }
  if (phase == Phase::kHandshake && redial()) {
    watchdog_.restart();
    schedule(Lock(mutex_));
    return;
  }
  finished_ = true;

  Link::Ending& ending = link_->ending();
  std::string why;
  if (attempt([&] { why = explain(ending); }, set_error) != ZAP_ERR_OK) {
    why = std::move(ending.cause);
  }
  const bool failed = ending.status != ZAP_ERR_OK && phase != Phase::kRefusing;
  log(failed ? ZAP_LOG_WARN : ZAP_LOG_DEBUG, why);

  Lock lock(mutex_);
  epitaph_ = std::move(why);
  if (failed || phase == Phase::kHandshake) {
    state_ = ZAP_EP_ERROR;
  } else {
    state_ = state_ == ZAP_EP_CONNECTED ? ZAP_EP_PEER_CLOSE : ZAP_EP_CLOSE;
  }
  scheduled_ = true;  // for good
  lock.unlock();
  state_.notify_all();

  std::unique_lock link_lock(*link_);
  apply_requests(false);  // no more can come
  link_->stop();
  ItemChain events = link_->take_events();
  link_lock.unlock();
  deliver(std::move(events));

  if (phase == Phase::kOpen || phase == Phase::kHandshake) {
    Item last{};
    last.event = phase == Phase::kOpen ? ZAP_EVENT_DISCONNECTED : ZAP_EVENT_CONNECT_ERROR;
    Item& terminal = ending.rejection && closing_ == Closing::kNone ? *ending.rejection : last;
    terminal.status = failed || phase == Phase::kOpen ? ending.status : ZAP_ERR_CONNECT;
    state_ = phase == Phase::kOpen ? ZAP_EP_CLOSE : ZAP_EP_ERROR;
    set_error(terminal.status, epitaph_.c_str());
    call_back(terminal, overlay_.get());
    overlay_.reset();
  } else if (phase == Phase::kArriving) {
    drop_user();  // the application never got it
  }
  if (group_) {
    group_->remove_member(*this);
  }
  release();
}

}  // namespace libzap
