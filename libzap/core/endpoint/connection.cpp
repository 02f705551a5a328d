#include "libzap/core/endpoint/connection.hpp"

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

IoThread& Connection::choose_thread(int pool) const {
  const Settings& settings = endpoint_.settings();
  if (Group* group = endpoint_.group()) {
    return group->choose_thread();
  }
  return settings.rail != 0 ? endpoint_.transport().rail_thread(settings.rail)
                            : endpoint_.transport().pool_thread(pool, settings.threads_per_pool);
}

void Connection::connect(std::unique_ptr<Dialer> dialer, int pool) {
  endpoint_.join_group(*this);
  try {
    link_ = dialer->dial_next(endpoint_);
    endpoint_.thread = &choose_thread(pool);
  } catch (...) {
    link_.reset();
    endpoint_.leave_group(*this);
    const Lock lock(mutex_);
    closing_ = Closing::kNone;
    throw;
  }
  dialer_ = std::move(dialer);
  retain();  // until finish()
  Lock lock(mutex_);
  phase_ = Phase::kHandshake;
  runner_ = endpoint_.thread;
  schedule(std::move(lock));
}

// Tries the next address after a failed handshake. If none is left, the link's ending becomes the
// most telling failure. This is the only place that replaces a link.
bool Connection::redial() {
  Link::Ending& ending = link_->ending();
  if (!dialer_ || ending.rejection || closing_ != Closing::kNone) {
    return false;
  }
  const auto next = [&] {
    dialer_->note_failure(Failure(ending.status, "{}", ending.cause));
    link_ = dialer_->dial_next(endpoint_);
  };
  return attempt(next, [&](zap_err_t status, const char* cause) {
           attempt([&] { ending = {status, cause, nullptr}; }, set_error);
           return ZAP_ERR_CONNECT;
         }) == ZAP_ERR_OK;
}

void Connection::wait_until_open() {
  if (Group* group = endpoint_.group(); group != nullptr && group->passive()) {
    group->drive_until([&] { return endpoint_.state != ZAP_EP_CONNECTING; }, kNever);
  }
  endpoint_.state.wait(ZAP_EP_CONNECTING);
  if (!has_opened()) {
    throw Failure(ZAP_ERR_CONNECT, "{}", endpoint_.end_cause());
  }
}

void Connection::raise_request(std::unique_ptr<Link> link, Item& request, Overlay* overlay,
                               IoThread& thread) noexcept {
  retain();  // until finish()
  Lock lock(mutex_);
  link_ = std::move(link);
  runner_ = &thread;
  scheduled_ = true;  // so that an answer lets no other thread run it during the callback
  phase_ = Phase::kAwaitingAnswer;
  lock.unlock();
  endpoint_.dispatcher().dispatch(request, overlay);

  lock.lock();
  scheduled_ = false;
  if (phase_ == Phase::kHandshake || phase_ == Phase::kRejected) {
    schedule(std::move(lock));
  }
}

void Connection::begin_answer() {
  endpoint_.check_own_process();
  const Lock lock(mutex_);
  if (phase_ != Phase::kAwaitingAnswer) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint has no connection request that awaits an answer");
  }
  phase_ = Phase::kAnswering;
}

void Connection::accept(zap_cb_fn_t callback, Bytes data, int pool) {
  begin_answer();
  IoThread* thread = nullptr;
  try {
    thread = &choose_thread(pool);
    const std::lock_guard lock(*link_);
    link_->answer(true, data);
  } catch (...) {
    if (thread != nullptr) {
      --thread->stats().endpoints;
    }
    phase_ = Phase::kAwaitingAnswer;
    throw;
  }
  Lock lock(mutex_);
  if (callback != nullptr) {
    endpoint_.dispatcher().set_callback(callback);
  }
  endpoint_.thread = runner_ = thread;
  phase_ = Phase::kHandshake;
  schedule(std::move(lock));
}

zap_err_t Connection::reject(Bytes data) {
  if (phase_ == Phase::kRejected) {  // zap_close() came first
    return ZAP_ERR_OK;
  }
  begin_answer();
  const zap_err_t status = guarded([&] {
    const std::lock_guard lock(*link_);
    link_->answer(false, data);
  });
  Lock lock(mutex_);
  phase_ = Phase::kRejected;
  closing_ = status == ZAP_ERR_OK ? Closing::kDrain : Closing::kAbort;
  schedule(std::move(lock));
  return status;
}

void Connection::submit(ItemPtr op, Map* local) {
  if (local != nullptr) {
    local->reset_after_fork();
    op->map = local;
  }
  link_->admit(*op);

  Lock lock(mutex_);
  if (endpoint_.state != ZAP_EP_CONNECTED) {
    lock.unlock();
    endpoint_.check_connected();
  }
  // The caller never meets back-pressure: this operation is taken, and flushed with the rest.
  if (op->queued_bytes != 0 && queued_bytes_.fetch_add(op->queued_bytes) + op->queued_bytes >
                                   endpoint_.settings().queue_max) {
    closing_ = Closing::kOverflow;
    endpoint_.state = ZAP_EP_ERROR;
  }
  if (local != nullptr) {
    op->retains_map = true;
    if (!inbox_.empty() && inbox_.back().map == local) {
      inbox_.back().retains_map = false;
    } else {
      local->retain();
    }
  }
  inbox_.push(op.release());
  announce_inbox(std::move(lock));
}

void Connection::submit_batch(ItemChain& ops, Map& local) {
  local.reset_after_fork();
  for (Item* op = ops.front(); op != nullptr; op = op->next_item) {
    op->map = &local;
    link_->admit(*op);
  }
  Lock lock(mutex_);
  if (endpoint_.state != ZAP_EP_CONNECTED) {
    lock.unlock();
    endpoint_.check_connected();
  }
  ops.back().retains_map = true;
  local.retain();
  inbox_.append(ops);
  announce_inbox(std::move(lock));
}

void Connection::announce_inbox(Lock lock) {
  if (!inbox_.back().caller_polls) {
    polling_.end_loan();
    schedule(std::move(lock));
  }
}

void Connection::find_view(const Map& remote, ViewReference& reference) {
  const std::lock_guard lock(*link_);
  link_->find_view(remote, reference);
}

Mapping Connection::map_directly(const Map& remote) {
  endpoint_.check_own_process();
  const std::lock_guard lock(*link_);
  return link_->map_directly(remote);
}

std::pair<std::uint64_t, std::uint64_t> Connection::count_operations() {
  const std::lock_guard lock(*link_);
  return {link_->completed() + link_->outstanding(), link_->completed()};
}

Connection::Pulse Connection::pulse() {
  const std::lock_guard lock(*link_);
  return {link_->signs_of_life(), turns_, link_->outstanding()};
}

Mapping Connection::map_privately(const Map& remote) {
  const std::lock_guard lock(*link_);
  return link_->map_privately(remote);
}

void Connection::close(Closing how) {
  const Retained retained(endpoint_);
  Lock lock(mutex_);
  if (phase_ == Phase::kAwaitingAnswer) {
    phase_ = Phase::kRejected;
  }
  const Phase phase = phase_;
  closing_ = std::max(closing_.load(), phase == Phase::kOpen ? how : Closing::kAbort);
  if (endpoint_.state == ZAP_EP_CONNECTED) {
    endpoint_.state = ZAP_EP_CLOSE;
  }
  if (phase == Phase::kAnswering) {
    return;  // the answer schedules the turn
  }
  schedule(std::move(lock));
  if (phase == Phase::kOpen && how == Closing::kDrain && endpoint_.thread != IoThread::current()) {
    drain_on_this_thread();
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
[[gnu::flatten]] void Connection::run(IoThread& thread) noexcept {
  if (finished_) {
    return;
  }
  // The connection is still marked as scheduled, so all that these callbacks submit leaves in one
  // batch.
  std::unique_lock lock(*link_);
  ++turns_;
  deliver_input(lock);
  Overlay* overlay = is_live() ? endpoint_.dispatcher().overlay().get() : nullptr;
  if (overlay != nullptr && overlay->alarm.load() <= thread.now()) {
    lock.unlock();
    overlay->on_alarm(thread.now());
    lock.lock();
  }

  or_end_link([&] {
    apply_requests(true);
    const Time loan_end = polling_.loan_end(thread.now());
    loan_end == kNever ? link_->attach(thread, *this) : link_->detach();
    thread.set_alarm(
        *this, std::min({link_->timer(), watchdog_.next_tick(waiting_for().wait, thread.now()),
                         loan_end, overlay != nullptr ? overlay->alarm.load() : kNever}));
  });
  const bool lent = !link_->is_attached();
  report_outstanding(thread, link_->outstanding());
  const bool ended = link_->ended();
  ItemChain events = link_->take_events();
  const bool again = link_->needs_run() || link_->wants_turn();
  const bool bulk = link_->take_bulk();
  lock.unlock();

  deliver(std::move(events));
  if (ended) {
    finish(thread);
    return;
  }
  if (again) {
    schedule();
  }
  if (is_live() && !lent) {
    thread.heat(*this, endpoint_.settings().poll, link_->must_arm(), bulk);
  }
}

[[gnu::flatten]] void Connection::poll(bool cooling) {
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
    schedule();
  }
}

void Connection::on_alarm(Time now) {
  {
    const std::lock_guard lock(*link_);
    link_->ring_timer(now);
    watchdog_.check(*link_, waiting_for(), now);
  }
  schedule();
}

// Whether the application is to get a terminal event.
bool Connection::is_live() const { return phase_ == Phase::kOpen || phase_ == Phase::kHandshake; }

Watchdog::Status Connection::waiting_for() const {
  using enum Watchdog::Wait;
  if (link_->closing()) {
    return {kClose, link_->advances()};
  }
  if (phase_ == Phase::kHandshake) {
    return {kHandshake};
  }
  return {link_->outstanding() > 0 ? kAnswer : kNothing, link_->signs_of_life()};
}

// Hands the link what the application has asked for. The caller holds the link's lock.
void Connection::apply_requests(bool in_turn) {
  Lock lock(mutex_);
  ItemChain ops = std::move(inbox_);
  const Closing closing = closing_;
  if (in_turn) {
    scheduled_ = false;  // a request from now on needs another turn
  }
  lock.unlock();

  if (closing == Closing::kAbort) {
    link_->end(phase_ == Phase::kHandshake ? ZAP_ERR_CONNECT : ZAP_ERR_OK, kClosedHere);
  } else if (closing == Closing::kOverflow) {
    link_->end_with(ZAP_ERR_FLUSH, [&] {
      return fmt::format("more than {} was queued for the peer; slow down, or raise {}",
                         format_size(endpoint_.settings().queue_max),
                         endpoint_.group() != nullptr ? "the group's queue_max" : "ZAP_QUEUE_MAX");
    });
  }
  link_->transmit(std::move(ops));
  if (closing == Closing::kDrain) {
    link_->close();
  }
}

// The caller holds the link's lock, which is released only around callbacks.
void Connection::deliver_input(std::unique_lock<Link>& lock) {
  for (bool more = true; more;) {
    ItemChain events = link_->take_events();
    more = link_->has_buffered_input();
    if (!events.empty()) {
      lock.unlock();
      deliver(std::move(events));
      lock.lock();
    }
    if (more) {
      link_->progress(-1, 0);
    }
  }
}

[[gnu::flatten, gnu::noinline]] void Connection::deliver(ItemChain events) {
  if (events.empty()) {
    return;
  }
  ItemPool& pool = ItemPool::of_this_thread();
  while (Item* item = events.pop()) {
    if (item->queued_bytes != 0) {
      queued_bytes_ -= item->queued_bytes;
    }
    if (note_event(*item)) {
      endpoint_.dispatcher().dispatch(*item);
    }
    pool.give(item);
  }
}

// Brings the connection up to date with an event, and returns whether the application gets it.
bool Connection::note_event(const Item& item) {
  switch (item.event) {
    case ZAP_EVENT_CONNECTED: {
      const std::lock_guard lock(mutex_);
      if (closing_ != Closing::kNone || finished_) {
        return false;
      }
      dialer_.reset();
      phase_ = Phase::kOpen;
      endpoint_.state = ZAP_EP_CONNECTED;
      endpoint_.state.notify_all();
      return true;
    }
    case ZAP_EVENT_RECV_COMPLETE:
    case ZAP_EVENT_RENDEZVOUS:
      return closing_ == Closing::kNone && phase_ == Phase::kOpen;
    case ZAP_EVENT_CONNECT_REQUEST:  // only an Arrival may raise one
    case ZAP_EVENT_LAST:
      return false;
    default:
      break;
  }
  if (item.status != ZAP_ERR_OK) {
    const char* cause = cause_of_failed_operation(item.status);
    const std::lock_guard lock(*link_);
    if (cause == nullptr && link_->ended()) {
      cause = finished_ ? endpoint_.end_cause() : link_->ending().cause.c_str();
    }
    set_error(item.status, cause != nullptr ? cause : "the peer could not serve the request");
  }
  return true;
}

void Connection::report_outstanding(IoThread& thread, std::uint64_t count) {
  if (const auto before = outstanding_.load(std::memory_order_relaxed); count != before) {
    outstanding_.store(count, std::memory_order_relaxed);
    thread.stats().pending_operations.fetch_add(count - before, std::memory_order_relaxed);
  }
}

// The one way in which a connection ends: it flushes what is pending, delivers one terminal event,
// and drops the library's reference.
void Connection::finish(IoThread& thread) {
  report_outstanding(thread, 0);
  stop_link(thread);
  if (phase_ == Phase::kHandshake && redial()) {
    watchdog_.restart();
    schedule();
    return;
  }
  finished_ = true;
  const bool failed = link_->ending().status != ZAP_ERR_OK && phase_ != Phase::kRejected;
  endpoint_.set_end_cause(
      log_ending(failed, [this](const std::string& cause) { return explain(cause); }));

  Lock lock(mutex_);
  if (failed || phase_ == Phase::kHandshake) {
    endpoint_.state = ZAP_EP_ERROR;
  } else {
    endpoint_.state = endpoint_.state == ZAP_EP_CONNECTED ? ZAP_EP_PEER_CLOSE : ZAP_EP_CLOSE;
  }
  scheduled_ = true;  // for good
  lock.unlock();
  endpoint_.state.notify_all();

  std::unique_lock link_lock(*link_);
  apply_requests(false);  // no more can come
  link_->stop();
  ItemChain events = link_->take_events();
  link_lock.unlock();
  deliver(std::move(events));

  if (is_live()) {
    deliver_terminal_event(failed);
  }
  endpoint_.leave_group(*this);
  release();
}

std::string Connection::explain(const std::string& cause) const {
  const Addressing& addressing = endpoint_.addressing();
  if (has_opened()) {
    return fmt::format("the connection with {} ended: {}", addressing.peer_text(), cause);
  }
  return fmt::format("cannot {} {}: {}", addressing.is_active() ? "connect to" : "accept",
                     addressing.peer_text(), cause);
}

void Connection::deliver_terminal_event(bool failed) {
  const Link::Ending& ending = link_->ending();
  Item last{};
  last.event = has_opened() ? ZAP_EVENT_DISCONNECTED : ZAP_EVENT_CONNECT_ERROR;
  Item& terminal = ending.rejection && closing_ == Closing::kNone ? *ending.rejection : last;
  terminal.status = failed || has_opened() ? ending.status : ZAP_ERR_CONNECT;
  endpoint_.state = has_opened() ? ZAP_EP_CLOSE : ZAP_EP_ERROR;
  set_error(terminal.status, endpoint_.end_cause());
  endpoint_.dispatcher().dispatch(terminal);
  endpoint_.dispatcher().drop_overlay();
}

}  // namespace libzap
