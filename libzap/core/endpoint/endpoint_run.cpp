// An endpoint's turn on its thread: input, callbacks, output and deadlines.
#include "libzap/core/endpoint/endpoint.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

const char* cause_of_failed_operation(zap_err_t status) {
  switch (status) {
    case ZAP_ERR_REMOTE_MAP:
      return "the peer refused the access: it has unmapped the map, or never shared it here";
    case ZAP_ERR_REMOTE_LEN:
      return "the peer refused the access: the range lies outside its map";
    case ZAP_ERR_REMOTE_PERMISSION:
      return "the peer refused the access: the map forbids it or is gone, as when the peer exits";
    case ZAP_ERR_MAPPING:
      return "the local map was unmapped before the operation completed";
    default:
      return nullptr;
  }
}

}  // namespace

void Endpoint::on_ready(const Watch& watch, unsigned events) {
  {
    const std::lock_guard lock(*link_);
    if (!link_->needs_run()) {  // a callback sees its message before the next request is served
      link_->progress(watch.fd, events);
    }
  }
  schedule(Lock(mutex_));
}

[[gnu::flatten]] void Endpoint::poll(bool cooling) {
  if (finished_ || (cooling && !link_->must_arm())) {
    return;
  }
  std::unique_lock lock(*link_);
  if (cooling) {
    link_->arm();
  }
  const bool found = link_->needs_run() || link_->progress(-1, ZAP_TP_READABLE);
  lock.unlock();
  if (found) {
    schedule(Lock(mutex_));
  }
}

void Endpoint::on_alarm(Time now) {
  {
    const std::lock_guard lock(*link_);
    link_->ring_timer(now);
    if (const Watchdog::Status status = waiting_for(); watchdog_.expired(status, now)) {
      time_out(status.wait);
    }
  }
  schedule(Lock(mutex_));
}

Watchdog::Status Endpoint::waiting_for() const {
  using enum Watchdog::Wait;
  if (link_->closing()) {
    return {kClose, link_->advances()};
  }
  if (phase_ == Phase::kArriving || phase_ == Phase::kHandshake) {
    return {kHandshake, phase_ == Phase::kArriving ? 0U : 1U};
  }
  return {link_->outstanding() > 0 ? kAnswer : kNothing, link_->signs_of_life()};
}

void Endpoint::time_out(Watchdog::Wait wait) {
  const bool handshake = wait == Watchdog::Wait::kHandshake;
  link_->end_with(ZAP_ERR_TIMEOUT, [&] {
    return fmt::format("the peer did not {} within {} ({})",
                       handshake ? "complete the handshake" : "answer",
                       format_duration(watchdog_.limit(wait)),
                       handshake ? "ZAP_HANDSHAKE_TIMEOUT" : "ZAP_PEER_TIMEOUT");
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
[[gnu::flatten]] void Endpoint::run(IoThread& thread) noexcept {
  if (finished_ || (phase_ == Phase::kArriving && raise_request(thread))) {
    return;
  }
  // It is still marked as scheduled, so all that these callbacks submit leaves in one batch.
  deliver_arrivals();
  Overlay* overlay =
      phase_ == Phase::kOpen || phase_ == Phase::kHandshake ? overlay_.get() : nullptr;
  if (overlay != nullptr && overlay->alarm.load() <= thread.now()) {
    overlay->on_alarm(thread.now());
  }

  std::unique_lock lock(*link_);
  const auto move_on = [&] {
    apply_requests(true);
    link_->attach(thread);
    thread.set_alarm(
        seat_, std::min({link_->timer(), watchdog_.next_tick(waiting_for().wait, thread.now()),
                         overlay != nullptr ? overlay->alarm.load() : kNever}));
  };
  attempt(move_on, [&](zap_err_t status, const char* cause) {
    link_->end(status, cause);
    return status;
  });
  const bool stirred = phase_ == Phase::kArriving && await_request();
  report_outstanding(thread, link_->outstanding());
  const bool ended = link_->ended();
  // An arriving peer's request stays in the link, for the next run to raise.
  ItemChain events = phase_ == Phase::kArriving ? ItemChain() : link_->take_events();
  const bool again = stirred || link_->needs_run() || link_->wants_turn();
  lock.unlock();

  deliver(std::move(events));
  if (ended) {
    finish(thread);
    return;
  }
  if (again) {
    schedule(Lock(mutex_));
  }
  if (phase_ == Phase::kOpen || phase_ == Phase::kHandshake) {
    thread.heat(seat_, settings_.poll, link_->must_arm());
  }
}

// An arriving peer is about to change threads, so it is never hot, and is armed here instead. This
// needs the link's lock, and says whether it found anything.
bool Endpoint::await_request() {
  if (link_->has_events()) {
    return true;
  }
  if (link_->has_buffered_input()) {
    link_->progress(-1, 0);
    return true;
  }
  if (!link_->must_arm()) {
    return false;
  }
  link_->arm();
  return link_->progress(-1, ZAP_TP_READABLE);
}

void Endpoint::deliver_arrivals() {
  for (bool more = phase_ != Phase::kArriving; more;) {
    std::unique_lock lock(*link_);
    ItemChain events = link_->take_events();
    more = link_->has_buffered_input();
    lock.unlock();
    deliver(std::move(events));
    if (more) {
      lock.lock();
      link_->progress(-1, 0);
    }
  }
}

[[gnu::flatten, gnu::noinline]] void Endpoint::deliver(ItemChain events) {
  if (events.empty()) {
    return;
  }
  ItemPool& pool = ItemPool::of_this_thread();
  while (Item* item = events.pop()) {
    if (item->queued_bytes != 0) {
      queued_bytes_ -= item->queued_bytes;
    }
    if (prepare(*item)) {
      call_back(*item, overlay_.get());
    }
    pool.give(item);
  }
}

// Brings the endpoint up to date with an event, and says whether the application gets it.
bool Endpoint::prepare(const Item& item) {
  switch (item.event) {
    case ZAP_EVENT_CONNECTED: {
      const std::lock_guard lock(mutex_);
      if (closing_ != Closing::kNone || finished_) {
        return false;
      }
      dial_.reset();
      phase_ = Phase::kOpen;
      state_ = ZAP_EP_CONNECTED;
      state_.notify_all();
      return true;
    }
    case ZAP_EVENT_RECV_COMPLETE:
    case ZAP_EVENT_RENDEZVOUS:
      return closing_ == Closing::kNone && phase_ == Phase::kOpen;
    case ZAP_EVENT_CONNECT_REQUEST:  // from a peer that left before it was raised
    case ZAP_EVENT_LAST:
      return false;
    default:
      break;
  }
  if (item.status != ZAP_ERR_OK) {
    const char* cause = cause_of_failed_operation(item.status);
    const std::lock_guard lock(*link_);
    if (cause == nullptr && link_->ended()) {
      cause = finished_ ? epitaph_.c_str() : link_->ending().cause.c_str();
    }
    set_error(item.status, cause != nullptr ? cause : "the peer could not serve the request");
  }
  return true;
}

void Endpoint::call_back(Item& item, Overlay* overlay) {
  zap_event event{item.event, item.status, nullptr, nullptr, 0, item.context, {}, this};
  if (item.event == ZAP_EVENT_ATOMIC_COMPLETE) {
    event.data = item.data;
    event.data_len = item.length;
  } else if (!item.done) {  // it came from the peer, and is no operation of ours
    event.map = item.map;
    event.data_len = item.length;
    const bool always_has_data =
        item.event == ZAP_EVENT_RECV_COMPLETE || item.event == ZAP_EVENT_REJECTED;
    event.data = item.length != 0 || always_has_data ? item.data : nullptr;
  }
  if (overlay != nullptr) {
    overlay->take(event, item.for_overlay);
  } else if (const zap_cb_fn_t callback = callback_.load(std::memory_order_relaxed)) {
    item.map = item.done ? item.map : nullptr;  // a peer's map is now the application's
    callback(this, &event);
  }
}

void Endpoint::report_outstanding(IoThread& thread, std::uint64_t count) {
  if (const auto before = outstanding_.load(std::memory_order_relaxed); count != before) {
    outstanding_.store(count, std::memory_order_relaxed);
    thread.stats().pending_operations.fetch_add(count - before, std::memory_order_relaxed);
  }
}

}  // namespace libzap
