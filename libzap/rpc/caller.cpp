#include "libzap/rpc/caller.hpp"

#include "support/units.hpp"

namespace libzap::rpc {
namespace {

constexpr std::size_t kLongestKept = 4 * kKiB;

void keep_copy(Call& call, Bytes bytes) {
  constexpr std::size_t kShortestBuffer = 128;
  copy_to(call.small.reserve(std::max(bytes.size(), kShortestBuffer)).data(), bytes);
  call.result.data = call.small.data();
  call.result.len = bytes.size();
}

}  // namespace

// One call is always let through, however long it is.
void Caller::check_room(Bytes payload, bool large) const {
  if (in_flight_ >= window_ && !queues_) {
    throw Failure(ZAP_ERR_BUSY, "the window of {} calls is full; wait for one to end", window_);
  }
  // Half the cap is left for this side's answers, as the connection ends if it is passed.
  const std::uint64_t most = endpoint().settings().queue_max / (large ? 1 : 2);
  const std::uint64_t held =
      large ? buffer_bytes_ : endpoint().connection().queued_bytes() + waiting_bytes_;
  if (held > 0 && held + payload.size() > most && (large || in_flight_ > 0)) {
    throw Failure(ZAP_ERR_BUSY, "the window is full: over {} would be waiting for the peer",
                  format_size(most));
  }
}

Call& Caller::start(std::shared_ptr<Caller> self, std::uint32_t method, Bytes payload,
                    std::chrono::milliseconds timeout) {
  endpoint().check_own_process();
  const Time deadline = timeout.count() < 0 ? kNever : Clock::now() + timeout;
  std::unique_ptr<MappedBuffer> buffer = channel_.wrap(payload);
  const auto lock = channel_.lock();
  if (channel_.failed()) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "{}", channel_.cause());
  }
  check_room(payload, buffer != nullptr);
  std::unique_ptr<Call> fresh = pool_.take();
  const bool goes_now = waiting_.empty() && has_free_slot();
  fresh->result = {};
  if (!buffer && !goes_now) {
    keep_copy(*fresh, payload);
  }
  if (goes_now) {
    make_free_slot();  // nothing below can fail
  }

  Call& call = *fresh.release();
  call.caller = std::move(self);
  call.references.store(2, std::memory_order_relaxed);
  call.ended.store(false, std::memory_order_relaxed);
  call.has_outcome = false;
  call.done = nullptr;
  call.stream = nullptr;
  call.hand_to_stream = nullptr;
  call.method = method;
  call.timeout = timeout;
  call.deadline = deadline;
  buffer_bytes_ += size_of(buffer);
  call.large = std::move(buffer);
  ++in_flight_;
  watch(deadline);
  if (goes_now) {
    send(call, payload);
  } else {
    queue_call(call);
  }
  return call;
}

// The alarm is only ever brought forward. One that rings too early finds the next deadline.
void Caller::watch(Time deadline) {
  if (deadline < overlay_.alarm.load(std::memory_order_relaxed)) {
    overlay_.alarm = deadline;
    endpoint().connection().request_turn();
  }
}

void Caller::queue_call(Call& call) {
  constexpr std::size_t kOverhead = 256;  // what the core counts for a message, beyond its bytes
  call.charge = call.result.len + kOverhead;
  waiting_bytes_ += call.charge;
  waiting_.push(&call);
}

void Caller::make_free_slot() {
  if (free_.empty()) {
    free_.reserve(std::bit_ceil(slots_.size() + 1));
    slots_.emplace_back();
    free_.push_back(static_cast<std::uint16_t>(slots_.size() - 1));
  }
}

void Caller::send(Call& call, Bytes payload) noexcept {
  const std::uint16_t index = free_.back();
  free_.pop_back();
  Slot& slot =
      slots_[index] = {Slot::State::kAsked, slots_[index].serial + 1, &call, std::move(call.large)};
  const Header header{Kind::kCall, index, slot.serial, call.method};
  if (!slot.buffer) {
    channel_.send(header, payload);
    return;
  }
  attempt([&] { channel_.send(header, *slot.buffer); },
          [&](zap_err_t status, const char* cause) {
            call.large = std::move(slot.buffer);
            slot = {.serial = slot.serial, .buffer = nullptr};
            free_.push_back(index);
            end_early(call, ZAP_RPC_FAILED, ZAP_RPC_NO_RESOURCES, cause);
            queue_call(call);
            return status;
          });
}

void Caller::send_waiting() noexcept {
  // A call that is cancelled or overdue holds up the rest, but only until the alarm that is due.
  while (!waiting_.empty() && has_free_slot() && waiting_.front()->deadline > Clock::now() &&
         attempt([&] { make_free_slot(); }, set_error) == ZAP_ERR_OK) {
    Call& call = *waiting_.pop();
    waiting_bytes_ -= call.charge;
    send(call, bytes_at(call.result.data, call.result.len));
  }
}

void Caller::on_open(std::size_t peers_window) {
  const auto lock = channel_.lock();
  peers_window_ = std::min(peers_window, window_);
  send_waiting();
}

void Caller::on_answer(const Header& header, Bytes payload, MapReference remote) {
  auto lock = channel_.lock();
  if (header.slot >= slots_.size() || slots_[header.slot].state != Slot::State::kAsked ||
      slots_[header.slot].serial != header.serial) {
    violation("sent an answer that matches no call");
  }
  Slot& slot = slots_[header.slot];
  buffer_bytes_ -= size_of(slot.buffer);
  slot.buffer.reset();
  if (slot.call != nullptr) {
    expire_if_due(*slot.call, Clock::now(), true);
  }
  if (Call* call = slot.call; call != nullptr && !call->has_outcome) {
    if (header.kind == Kind::kFailure) {
      set_outcome(*call, ZAP_RPC_FAILED, static_cast<std::int32_t>(header.word),
                  printable(std::string(payload.begin(), payload.end())));
    } else if (!remote) {
      keep_copy(*call, payload);
    } else if (fetch(header.slot, remote)) {
      return;
    }
  }
  free_slot(header.slot, remote != nullptr, std::move(lock));
}

// False if the call has failed instead.
bool Caller::fetch(std::uint16_t index, const MapReference& remote) {
  Slot& slot = slots_[index];
  const auto begin = [&] {
    fetching_.reserve(slots_.size());
    slot.buffer = channel_.fetch(remote, this);
    slot.state = Slot::State::kFetching;
    fetching_.push_back(index);
  };
  return attempt(begin, [&](zap_err_t status, const char* cause) {
           set_outcome(*slot.call, ZAP_RPC_FAILED, ZAP_RPC_NO_RESOURCES, cause);
           return status;
         }) == ZAP_ERR_OK;
}

void Caller::on_fetched() {
  auto lock = channel_.lock();
  const std::uint16_t index = fetching_.front();
  fetching_.erase(fetching_.begin());
  Call* call = slots_[index].call;
  if (call != nullptr) {
    expire_if_due(*call, Clock::now(), true);
  }
  if (call != nullptr && !call->has_outcome) {
    call->large = std::move(slots_[index].buffer);
    call->result.data = call->large->bytes().data();
    call->result.len = call->large->bytes().size();
  }
  free_slot(index, true, std::move(lock));
}

// Frees an answered call's slot, and ends the call if it is still there.
void Caller::free_slot(std::uint16_t index, bool release, Channel::Lock lock) {
  Slot& slot = slots_[index];
  if (release) {
    channel_.send({Kind::kRelease, index, slot.serial});
  }
  Calls ended;
  if (slot.call != nullptr) {
    end(*slot.call, ended);
  }
  slot = {.serial = slot.serial, .buffer = nullptr};
  free_.push_back(index);
  send_waiting();
  run_callbacks(std::move(ended), std::move(lock));
}

// Gives a call any outcome but a reply, unless it has one.
void Caller::set_outcome(Call& call, zap_rpc_outcome outcome, std::int32_t code,
                         std::string_view error) noexcept {
  if (!std::exchange(call.has_outcome, true)) {
    call.error.clear();
    keep_cause(call.error, error);
    call.result = {outcome, code, nullptr, 0, call.error.c_str()};
  }
}

// An answer that is taken in after the deadline is too late, whenever it arrived.
void Caller::expire_if_due(Call& call, Time now, bool sent) const noexcept {
  if (call.has_outcome || call.deadline > now) {
    return;
  }
  std::string cause;
  const auto explain = [&] {
    cause = fmt::format("method {} got no answer within {}", call.method,
                        format_duration(call.timeout));
    if (!sent) {
      cause += peers_window_ == 0 ? "; it was never sent, as there is no connection yet"
                                  : "; it was never sent, as earlier calls fill the peer's window";
    }
  };
  const bool explained = attempt(explain, set_error) == ZAP_ERR_OK;
  set_outcome(call, ZAP_RPC_TIMED_OUT, 0, explained ? std::string_view(cause) : "no answer");
}

void Caller::end_early(Call& call, zap_rpc_outcome outcome, std::int32_t code,
                       std::string_view error) {
  set_outcome(call, outcome, code, error);
  call.deadline = {};
  watch(call.deadline);
}

void Caller::end(Call& call, Calls& ended) {
  --in_flight_;
  call.result.error = call.has_outcome ? call.error.c_str() : "";
  call.ended = true;
  ended.push(&call);
}

void Caller::run_callbacks(Calls ended, Channel::Lock lock) {
  lock.unlock();
  while (Call* call = ended.pop()) {
    call->signal.notify();
    if (call->done != nullptr) {
      call->done(call, &call->result, call->done_context);
    }
    if (call->hand_to_stream != nullptr) {
      call->hand_to_stream(*call);
    }
    release(*call);
  }
}

// Ends each call for which `is_over` says so, after that has settled it.
template <typename IsOver>
Caller::Calls Caller::end_calls_if(const IsOver& is_over) {
  Calls ended;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (Slot& slot = slots_[index]; slot.call != nullptr && is_over(*slot.call, true)) {
      end(*std::exchange(slot.call, nullptr), ended);
      if (slot.state == Slot::State::kAsked && !channel_.failed()) {
        channel_.send({Kind::kCancel, static_cast<std::uint16_t>(index), slot.serial});
      }
    }
  }
  Calls all = std::move(waiting_);
  while (Call* call = all.pop()) {
    if (is_over(*call, false)) {
      buffer_bytes_ -= size_of(call->large);
      waiting_bytes_ -= call->charge;
      call->large.reset();
      end(*call, ended);
    } else {
      waiting_.push(call);
    }
  }
  return ended;
}

void Caller::on_alarm(Time now) {
  auto lock = channel_.lock();
  Time next = kNever;
  Calls ended = end_calls_if([&](Call& call, bool sent) {
    expire_if_due(call, now, sent);
    next = call.has_outcome ? next : std::min(next, call.deadline);
    return call.has_outcome;
  });
  overlay_.alarm = next;
  send_waiting();
  run_callbacks(std::move(ended), std::move(lock));
}

void Caller::on_end() {
  auto lock = channel_.lock();
  Calls ended = end_calls_if([&](Call& call, bool /*sent*/) {
    set_outcome(call, ZAP_RPC_DISCONNECTED, 0, channel_.cause());
    return true;
  });
  slots_ = std::vector<Slot>();
  run_callbacks(std::move(ended), std::move(lock));
}

bool Caller::then(Call& call, zap_rpc_done_fn_t done, void* context) {
  const auto lock = call.caller->channel_.lock();
  if (!call.ended) {
    call.done = done;
    call.done_context = context;
  }
  return !call.ended;
}

bool Caller::add_to_stream(Call& call, void (*hand_over)(Call&), void* stream, void* context) {
  const auto lock = call.caller->channel_.lock();
  call.stream = stream;
  call.stream_context = context;
  if (!call.ended) {
    call.hand_to_stream = hand_over;
  }
  return !call.ended;
}

bool Caller::cancel(Call& call) {
  const auto lock = call.caller->channel_.lock();
  const bool open = !call.ended && !call.has_outcome;
  if (open) {
    call.caller->end_early(call, ZAP_RPC_CANCELLED, 0, "the call was cancelled");
  }
  return open;
}

bool Caller::wait(Call& call, int timeout_ms) {
  const Endpoint& endpoint = call.caller->endpoint();
  endpoint.check_own_process();
  return call.signal.wait(endpoint.group(), endpoint.settings().poll, deadline_after(timeout_ms),
                          [&] { return call.ended.load(); });
}

void Caller::release(Call& call) {
  if (call.references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    call.large.reset();
    if (call.small.capacity() > kLongestKept) {
      call.small.release();
    }
    const std::shared_ptr<Caller> caller = std::move(call.caller);
    const auto lock = caller->channel_.lock();
    caller->pool_.give(&call);
  }
}

}  // namespace libzap::rpc
