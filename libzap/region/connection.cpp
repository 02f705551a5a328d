#include "libzap/region/connection.hpp"

#include <zap/region.h>

#include "support/owned.hpp"
#include "support/units.hpp"

namespace libzap::region {
namespace {

constexpr std::chrono::milliseconds kNoTimeout{-1};

void release_call(rpc::Call* call) { rpc::Caller::release(*call); }

}  // namespace

// A call keeps itself alive until its callback, as its waiter may give up first.
struct Connection::PendingCall {
  static void on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* /*result*/, void* context) {
    const CallPtr pending = std::move(static_cast<PendingCall*>(context)->self);
    if (pending->answered) {
      attempt(pending->answered, set_error);
    }
    pending->ended.set();
  }

  Owned<rpc::Call, release_call> call;  // null if the connection had already ended
  std::function<void()> answered;
  bool awaits_callback = true;  // false if the call had ended before its callback could be set
  Event ended;
  CallPtr self;
};

ConnectionPtr Connection::connect(const Address& address, std::vector<SocketAddress> candidates,
                                  Group* group, const Settings& settings) {
  auto connection = std::make_shared<Connection>(address, settings.handshake_timeout);
  const zap_transport& plugin = Transport::named(address.transport).plugin();
  const unsigned capabilities = plugin.capabilities;
  connection->direct_ = (capabilities & ZAP_CAP_DIRECT) != 0;
  connection->registers_ = (capabilities & ZAP_CAP_REGISTRATION) != 0 || plugin.admit != nullptr;
  if ((capabilities & ZAP_CAP_WRITE_ACK) == 0) {
    connection->sink_ = std::make_unique<MappedBuffer>(1);
  }
  const rpc::Options options{
      .group = group,
      .methods = std::make_shared<rpc::Methods>(
          rpc::Methods{zap_rpc_method{kMovedNotice, on_moved, connection.get()},
                       zap_rpc_method{kReturnNotice, on_asked_to_return, connection.get()}}),
      .on_event = on_event,
      .context = connection.get(),
      .max_request = kLongestRequest,
      .queues = true,  // a release is sent without waiting, and must not be refused
      .settings = settings};
  connection->self_ = connection;
  try {
    connection->rpc_ = rpc::Connection::connect(address, std::move(candidates), options);
  } catch (...) {
    connection->self_.reset();
    throw;
  }
  return connection;
}

void Connection::on_event(zap_ep_t ep, zap_event_t event) {
  Connection& connection = *static_cast<Connection*>(endpoint_of(ep).context.load());
  switch (event->type) {
    case ZAP_EVENT_CONNECTED:
      connection.handshake_over_.set();
      break;
    case ZAP_EVENT_RENDEZVOUS:
      attempt([&] { connection.on_share(*event); }, set_error);
      break;
    case ZAP_EVENT_CONNECT_ERROR:
    case ZAP_EVENT_DISCONNECTED:
    case ZAP_EVENT_REJECTED:
      connection.on_end();
      break;
    default:
      static_cast<EventHandler*>(event->context)->on_event(*event);
  }
}

void Connection::on_share(const zap_event& event) {
  MapReference map(&map_of(event.map));
  const auto ticket =
      decode<std::uint64_t>({reinterpret_cast<const char*>(event.data), event.data_len});
  const std::lock_guard lock(mutex_);
  if (const auto found = awaited_shares_.find(ticket); found != awaited_shares_.end()) {
    found->second = std::move(map);
  }
}

void Connection::on_moved(zap_rpc_request_t request, const void* /*data*/, std::size_t /*length*/,
                          void* self) {
  attempt([&] { rpc::Responder::reply(*static_cast<rpc::Request*>(request), {}); }, set_error);
  static_cast<Connection*>(self)->on_change();
}

void Connection::on_asked_to_return(zap_rpc_request_t request, const void* /*data*/,
                                    std::size_t /*length*/, void* self) {
  static_cast<Connection*>(self)->is_asked_to_return_ = true;
  attempt([&] { rpc::Responder::reply(*static_cast<rpc::Request*>(request), {}); }, set_error);
}

void Connection::stir() noexcept {
  is_used_ = true;
  stirred_.set();
}

void Connection::on_change() noexcept {
  std::unique_lock lock(mutex_);
  if (change_callback_) {  // which is set only once
    lock.unlock();
    attempt(change_callback_, set_error);
  }
}

void Connection::when_changed(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  change_callback_ = std::move(callback);
  if (ending_) {
    lock.unlock();
    on_change();
  }
}

void Connection::on_end() noexcept {
  const auto last = std::move(self_);
  std::unique_lock lock(mutex_);
  ending_ = true;
  const auto callbacks = std::exchange(end_callbacks_, {});
  lock.unlock();
  for (const auto& [owner, callback] : callbacks) {
    attempt(callback, set_error);
  }
  on_change();
  handshake_over_.set();
  stirred_.set();
  ended_.set();
}

bool Connection::when_ended(const void* owner, std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  if (!ending_) {
    end_callbacks_.insert_or_assign(owner, std::move(callback));
  }
  return !ending_;
}

void Connection::forget(const void* owner) {
  const std::lock_guard lock(mutex_);
  end_callbacks_.erase(owner);
}

Event::Wait Connection::close() {
  endpoint().abort();
  return ended_.wait();
}

void Connection::close_and_wait() {
  endpoint().abort();
  rpc_->await_end(kNever);
}

ConnectionLost Connection::cause() {
  if (const std::lock_guard lock(mutex_); own_cause_) {
    return *own_cause_;
  }
  const std::optional<Failure> failure = rpc_->failure();
  return {failure ? failure->status() : ZAP_ERR_NOT_CONNECTED, "{}",
          failure ? failure->what() : "the connection has ended"};
}

void Connection::prefer_own_cause(std::string& cause) noexcept {
  if (const std::lock_guard lock(mutex_); own_cause_) {
    keep_cause(cause, own_cause_->what());
  }
}

void Connection::give_up(const ConnectionLost& cause) {
  if (const std::lock_guard lock(mutex_); !ending_) {
    own_cause_ = own_cause_.value_or(cause);
  }
  endpoint().abort();
}

Task<> Connection::time_out(std::chrono::milliseconds limit) {
  give_up({ZAP_ERR_TIMEOUT, "{} gave no answer within {}", address_, format_duration(limit)});
  co_await close();
  throw cause();
}

// The core enforces the full timeout.
Task<> Connection::await_handshake(std::chrono::milliseconds limit) {
  if (limit >= timeout_) {
    co_await handshake_over_.wait_or_interrupt();
    co_return;
  }
  const bool is_over = co_await handshake_over_.wait(Clock::now() + limit);
  if (!is_over) {
    co_await time_out(limit);
  }
}

// A side rail of an earlier lead was fenced by this connection's login.
Task<> Connection::fence(Connection& side) {
  co_await side.close();
  if (side.follows(*this)) {
    const std::string nonce = encode(side.greeting_.ours);
    co_await call(Method::kFence, nonce, Pace::kSlow);
  }
}

Connection::CallPtr Connection::start(Method method, std::string_view request,
                                      std::function<void()> answered) {
  if (request.size() > kLongestRequest) {
    throw Failure(ZAP_ERR_PARAMETER, "the request is over the limit of {}",
                  format_size(kLongestRequest));
  }
  auto pending = std::make_shared<PendingCall>();
  try {
    pending->call.reset(
        &rpc_->call(static_cast<std::uint32_t>(method), bytes_of(request), kNoTimeout));
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
  }
  pending->answered = std::move(answered);
  pending->self = pending;
  if (!pending->call || !rpc::Caller::then(*pending->call, PendingCall::on_end, pending.get())) {
    pending->answered = nullptr;
    PendingCall::on_end(nullptr, nullptr, pending.get());
    pending->awaits_callback = false;
  }
  return pending;
}

// The daemon still answers the calls that it has begun, and then ends the connection itself.
Task<> Connection::await_end_by_daemon() {
  co_await ended_.wait(Clock::now() + timeout_);
  co_await close();
}

Task<std::string> Connection::take_reply(CallPtr call) {
  co_await call->ended.wait();
  const zap_rpc_result result =
      call->call ? call->call->result : zap_rpc_result{ZAP_RPC_DISCONNECTED, 0, nullptr, 0, ""};
  if (result.outcome == ZAP_RPC_REPLIED) {
    const Bytes reply = bytes_at(result.data, result.len);
    co_return std::string(reply.begin(), reply.end());
  }
  if (result.outcome != ZAP_RPC_FAILED) {
    co_await close();
    throw cause();
  }
  if (result.code == ZAP_ERR_NOT_CONNECTED) {
    const ConnectionLost lost(ZAP_ERR_NOT_CONNECTED, "{}: {}", address_, result.error);
    co_await await_end_by_daemon();
    throw CallDeferred(lost);
  }
  if (result.code == ZAP_RPC_NO_METHOD) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "{} is not a zapd, or is too old for this", address_);
  }
  const bool known =
      result.code > ZAP_ERR_OK && result.code <= ZAP_ERR_LAPSED && result.code != ZAP_ERR_LAST;
  throw Failure(known ? static_cast<zap_err_t>(result.code) : ZAP_ERR_REMOTE_OPERATION, "{}",
                result.error);
}

// On a slow link, an answer comes only after the data of earlier operations. The time until those
// have completed does not count, as they have a deadline of their own.
Task<> Connection::await_in_time(CallPtr call, std::chrono::milliseconds limit) {
  const Clock::duration slice = Clock::duration(std::min(timeout_, limit)) / 10;
  std::optional<std::uint64_t> earlier;
  for (Clock::duration waited{}; waited < limit;) {
    const bool ended = co_await call->ended.wait(Clock::now() + slice);
    if (ended) {
      co_return;
    }
    const auto [submitted, completed] = endpoint().connection().count_operations();
    earlier = earlier.value_or(submitted);
    waited += completed >= earlier ? slice : Clock::duration();
  }
  co_await time_out(std::min(timeout_, limit));
}

Task<std::string> Connection::finish(CallPtr call, Pace pace, std::chrono::milliseconds extra) {
  constexpr std::chrono::milliseconds kPingPeriod{100};
  const auto end_wait = [](std::atomic<std::size_t>* count) { --*count; };
  const std::unique_ptr<std::atomic<std::size_t>, decltype(end_wait)> counted(&awaited_calls_,
                                                                              end_wait);
  ++awaited_calls_;
  note_use();
  if (pace == Pace::kQuick) {
    co_await await_in_time(call, timeout_ + extra);
  }
  for (bool waiting = pace == Pace::kSlow; waiting;) {
    waiting = !co_await call->ended.wait(Clock::now() + kPingPeriod);
    if (waiting) {
      const CallPtr ping = start(Method::kPing, "");
      co_await await_in_time(ping, timeout_);
      co_await take_reply(ping);
    }
  }
  co_return co_await take_reply(call);
}

Task<std::string> Connection::call(Method method, std::string_view request, Pace pace,
                                   std::chrono::milliseconds extra) {
  return finish(start(method, request), pace, extra);
}

bool Connection::call_async(Method method, std::string_view request,
                            std::function<void()> answered) noexcept {
  bool awaits_callback = false;
  const auto send = [&] {
    awaits_callback = start(method, request, std::move(answered))->awaits_callback;
  };
  attempt(send, set_error);
  return awaits_callback;
}

Connection::CallPtr Connection::start_publish(Map& control_block, Map& buffer,
                                              const PublishRequest& request) {
  const std::string encoded = encode(request);
  try {
    const std::lock_guard lock(mutex_);  // the daemon goes by the last two shares
    rpc_->share(control_block, {});
    rpc_->share(buffer, {});
    return start(Method::kPublish, encoded);
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
    endpoint().abort();
    throw ConnectionLost(failure.status(), "{}", failure.what());
  }
}

MapReference Connection::take_share(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  return std::move(awaited_shares_.extract(ticket).mapped());
}

Task<Opened> Connection::open(OpenRequest request) {
  const Target& target = request.target;
  const auto access = static_cast<unsigned>(request.access);
  {
    const std::lock_guard lock(mutex_);
    request.ticket = ++last_ticket_;
    awaited_shares_.emplace(request.ticket, nullptr);
  }
  Opened opened;
  try {
    opened.description =
        decode<Description>(co_await call(Method::kOpen, encode(request), Pace::kSlow));
  } catch (...) {
    take_share(request.ticket);
    throw;
  }
  opened.map = take_share(request.ticket);
  const bool is_head = (opened.description.flags & ZAP_REGION_VERSIONED) != 0 && target.slot == 0;
  const std::uint64_t length = is_head ? Version::kPackedSize : opened.description.size;
  if (!opened.map || (target.slot == 0 && opened.map->length() != length) ||
      !opened.map->allows(is_head ? unsigned{ZAP_ACCESS_READ} : access)) {
    throw Failure(ZAP_ERR_TRANSPORT, "{} did not share the memory of '{}'", address_, target.name);
  }
  co_return opened;
}

}  // namespace libzap::region
