#include "libzap/core/endpoint/arrival.hpp"

namespace libzap {

Arrival::Arrival(EndpointBase& listener)
    : LinkRunner(static_cast<Counted&>(*this)),
      listener_(listener),
      endpoint_(Endpoint::make(listener.transport(), listener.dispatcher().callback(),
                               listener.group(), listener.settings())) {
  endpoint_->addressing().assign(Addressing::Role::kPassive, listener.addressing().address(), {});
  endpoint_->state = ZAP_EP_ACCEPTING;
  link_ = endpoint_->make_link();
}

void Arrival::begin(EndpointBase& listener, const Link::StartPeer& start) {
  auto* arrival = new Arrival(listener);
  try {
    listener.join_group(*arrival);
    arrival->link_->start_peer(start);
  } catch (...) {
    listener.leave_group(*arrival);
    arrival->Counted::release();
    throw;
  }
  Lock lock(arrival->mutex_);
  arrival->runner_ = listener.thread;
  arrival->schedule(std::move(lock));
}

void Arrival::abort() {
  Lock lock(mutex_);
  aborted_ = true;
  schedule(std::move(lock));
}

void Arrival::on_alarm(Time now) {
  {
    const std::lock_guard lock(*link_);
    link_->ring_timer(now);
    watchdog_.check(*link_, {Watchdog::Wait::kHandshake}, now);
  }
  schedule();
}

// In its last turn the arrival stays marked as scheduled, so it gets no further one.
void Arrival::run(IoThread& thread) noexcept {
  std::unique_lock lock(*link_);
  const ItemPtr request = take_request();
  if (!link_->ended() && !request) {
    const bool again = advance(thread);
    lock.unlock();
    if (again) {
      schedule();
    }
    return;
  }
  link_->detach();
  lock.unlock();
  if (request) {
    thread.remove(*this);
    endpoint_->context = listener_.context.load();
    const std::shared_ptr<Overlay> overlay = listener_.dispatcher().overlay();
    endpoint_.release()->connection().raise_request(std::move(link_), *request, overlay.get(),
                                                    thread);
  } else {
    stop_link(thread);
    log_ending(link_->ending().status != ZAP_ERR_OK, [&](const std::string& cause) {
      return fmt::format("cannot accept {}: {}", endpoint_->addressing().peer_text(), cause);
    });
  }
  listener_.leave_group(*this);
  Counted::release();
}

// Returns the connection request, if it has come and somebody is there to answer it. The caller
// holds the link's lock.
ItemPtr Arrival::take_request() noexcept {
  const bool has_handler =
      endpoint_->dispatcher().callback() != nullptr || listener_.dispatcher().is_overlaid();
  if (listener_.state != ZAP_EP_LISTENING || !has_handler) {
    link_->end(ZAP_ERR_NOT_CONNECTED, "the listener has closed, or has no callback");
  }
  if (link_->has_events()) {
    or_end_link([&] { listener_.join_group(endpoint_->connection()); });
  }
  if (link_->ended()) {
    listener_.leave_group(endpoint_->connection());
    return nullptr;
  }
  return ItemPtr(link_->take_events().pop());
}

// Moves the handshake on, and returns whether another turn is needed at once. The caller holds the
// link's lock.
bool Arrival::advance(IoThread& thread) noexcept {
  Lock lock(mutex_);
  scheduled_ = false;
  if (aborted_) {
    link_->end(ZAP_ERR_OK, kClosedHere);
  }
  lock.unlock();
  bool found = false;
  or_end_link([&] {
    link_->transmit({});
    link_->attach(thread, *this);
    const Time tick = watchdog_.next_tick(Watchdog::Wait::kHandshake, thread.now());
    thread.set_alarm(*this, std::min(link_->timer(), tick));
    found = poll_for_request();
  });
  return found || link_->needs_run() || link_->wants_turn();
}

// The link is about to change threads, so it is never hot, and is armed here instead. Returns
// whether anything has come.
bool Arrival::poll_for_request() {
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

}  // namespace libzap
