#include "libzap/core/endpoint/listener.hpp"

#include "libzap/core/endpoint/arrival.hpp"

namespace libzap {

void Listener::start(const std::vector<SocketAddress>& candidates) {
  endpoint_.join_group(*this);
  try {
    bind(candidates);
    Group* group = endpoint_.group();
    endpoint_.thread =
        group != nullptr ? &group->choose_thread() : &endpoint_.transport().listener_thread();
  } catch (...) {
    link_.reset();
    endpoint_.leave_group(*this);
    const Lock lock(mutex_);
    closed_ = false;
    throw;
  }
  retain();  // until finish()
  Lock lock(mutex_);
  runner_ = endpoint_.thread;
  schedule(std::move(lock));
}

void Listener::bind(const std::vector<SocketAddress>& candidates) {
  for (const SocketAddress& place : candidates) {
    try {
      link_ = endpoint_.make_link();
      link_->listen(place, [this](const auto& start) { Arrival::begin(endpoint_, start); });
      return;
    } catch (const Failure& failure) {
      // Only an address that this host lacks is passed over: a port in use must be reported.
      if (failure.status() != ZAP_ERR_ADDRESS || &place == &candidates.back()) {
        throw;
      }
    }
  }
}

void Listener::abort() {
  const Retained retained(endpoint_);
  Lock lock(mutex_);
  closed_ = true;
  zap_ep_state_t listening = ZAP_EP_LISTENING;
  endpoint_.state.compare_exchange_strong(listening, ZAP_EP_CLOSE);
  const bool started = runner_ != nullptr;
  schedule(std::move(lock));
  if (started) {
    const std::lock_guard link_lock(*link_);
    link_->stop();
  }
}

void Listener::on_alarm(Time now) {
  {
    const std::lock_guard lock(*link_);
    link_->ring_timer(now);
  }
  schedule();
}

// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
void Listener::run(IoThread& thread) noexcept {
  std::unique_lock link_lock(*link_);
  Lock lock(mutex_);
  if (closed_) {
    link_->end(ZAP_ERR_OK, kClosedHere);
  }
  scheduled_ = link_->ended();  // a listener that has ended gets no further turn
  lock.unlock();
  if (link_->ended()) {
    link_lock.unlock();
    finish(thread);
    return;
  }
  or_end_link([&] {
    if (link_->has_buffered_input()) {
      link_->progress(-1, 0);
    }
    link_->transmit({});
    link_->attach(thread, *this);
    thread.set_alarm(*this, link_->timer());
  });
  const bool again = link_->ended() || link_->has_buffered_input() || link_->wants_turn();
  link_lock.unlock();
  if (again) {
    schedule();
  }
}

void Listener::finish(IoThread& thread) noexcept {
  stop_link(thread);
  const bool failed = link_->ending().status != ZAP_ERR_OK;
  endpoint_.set_end_cause(log_ending(failed, [&](const std::string& cause) {
    return fmt::format("the listener on {} ended: {}", endpoint_.addressing().local_text(),
                       cause.empty() ? kClosedHere : cause);
  }));
  endpoint_.state = failed ? ZAP_EP_ERROR : ZAP_EP_CLOSE;
  endpoint_.leave_group(*this);
  release();
}

}  // namespace libzap
