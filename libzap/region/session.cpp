#include "libzap/region/session.hpp"

#include <zap/region.h>

#include "support/units.hpp"

namespace libzap::region {
namespace {

constexpr std::chrono::milliseconds kNoTimeout{-1};

}  // namespace

std::shared_ptr<Session> Session::dial(const Address& address, Group* group,
                                       const Settings& settings) {
  auto session = std::make_shared<Session>(address, settings.handshake_timeout);
  const unsigned capabilities = Transport::named(address.transport).plugin().capabilities;
  session->direct_ = (capabilities & ZAP_CAP_DIRECT) != 0;
  if ((capabilities & ZAP_CAP_WRITE_ACK) == 0) {
    session->sink_ = std::make_unique<MappedBuffer>(1);
  }
  rpc::Options options(nullptr);
  options.group = group;
  options.settings = settings;
  options.methods = std::make_shared<rpc::Methods>(
      rpc::Methods{zap_rpc_method{kMovedNotice, on_moved, session.get()}});
  options.max_request = kLongestRequest;
  options.queues = true;  // a release is told without waiting, and must not be lost
  options.on_event = on_event;
  options.context = session.get();
  session->self_ = session;
  try {
    const auto connection = rpc::Connection::connect(address, options);
    connection->hand_out();
    session->connection_ = connection.get();
  } catch (...) {
    session->self_.reset();
    throw;
  }
  return session;
}

void Session::on_event(zap_ep_t ep, zap_event_t event) {
  Session& session = *static_cast<Session*>(zap_get_ucontext(ep));
  switch (event->type) {
    case ZAP_EVENT_CONNECTED:
      break;
    case ZAP_EVENT_RENDEZVOUS:
      attempt([&] { session.on_share(*event); }, set_error);
      break;
    case ZAP_EVENT_CONNECT_ERROR:
    case ZAP_EVENT_DISCONNECTED:
    case ZAP_EVENT_REJECTED:
      session.on_end();
      break;
    default:
      static_cast<Completion*>(event->context)->on_event(*event);
  }
}

void Session::on_share(const zap_event& event) {
  MapReference map(&map_of(event.map));
  const auto ticket =
      decode<std::uint64_t>({reinterpret_cast<const char*>(event.data), event.data_len});
  const std::lock_guard lock(mutex_);
  if (const auto found = awaited_.find(ticket); found != awaited_.end()) {
    found->second = std::move(map);
  }
}

void Session::on_moved(zap_rpc_request_t request, const void* /*data*/, std::size_t /*length*/,
                       void* session) {
  zap_rpc_reply(request, nullptr, 0);
  static_cast<Session*>(session)->on_change();
}

void Session::on_change() noexcept {
  std::unique_lock lock(mutex_);
  if (after_change_) {  // which is set only once
    lock.unlock();
    attempt(after_change_, set_error);
  }
}

void Session::when_changed(std::function<void()> then) {
  std::unique_lock lock(mutex_);
  after_change_ = std::move(then);
  if (ended_) {
    lock.unlock();
    on_change();
  }
}

void Session::on_end() noexcept {
  const auto last = std::move(self_);
  std::unique_lock lock(mutex_);
  ended_ = true;
  const auto due = std::exchange(after_end_, {});
  lock.unlock();
  for (const auto& [owner, then] : due) {
    attempt(then, set_error);
  }
  on_change();
}

bool Session::when_ended(const Publication& owner, std::function<void()> then) {
  const std::lock_guard lock(mutex_);
  if (!ended_) {
    after_end_.insert_or_assign(&owner, std::move(then));
  }
  return !ended_;
}

void Session::forget(const Publication& owner) {
  const std::lock_guard lock(mutex_);
  after_end_.erase(&owner);
}

Lost Session::end() {
  abort();
  await_end();
  const zap_err_t status = zap_rpc_wait_connected(connection_, 0);
  const std::lock_guard lock(mutex_);
  return cause_ ? *cause_ : Lost(status, "{}", zap_last_error());
}

void Session::log_in(Hello hello, const std::optional<Key>& key,
                     const std::function<std::optional<Key>()>& automatic_key) {
  if (zap_rpc_wait_connected(connection_, -1) != ZAP_ERR_OK) {
    throw end();
  }
  hello.nonce = random_bytes(kNonceSize);
  const auto challenge = decode<Challenge>(call(Method::kHello, encode(hello)));
  if (!key) {
    if (challenge.automatic_key != 0) {
      const auto own = automatic_key();
      call(Method::kProve,
           encode(own ? own->prove(Key::Role::kClient, hello, challenge) : Proof()));
    }
    return;
  }
  const Proof ours = key->prove(Key::Role::kClient, hello, challenge);
  if (!key->accepts(decode<Proof>(call(Method::kProve, encode(ours))), Key::Role::kServer, hello,
                    challenge)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{} did not prove that it has the key of '{}'",
                  address_, hello.identity);
  }
}

zap_err_t Session::submit(zap_rpc_call_t& call, Method method, std::string_view request,
                          std::chrono::milliseconds timeout) const {
  return zap_rpc_call(&call, connection_, static_cast<std::uint32_t>(method), request.data(),
                      request.size(),
                      std::in_range<int>(timeout.count()) ? static_cast<int>(timeout.count()) : -1);
}

Session::CallHandle Session::start(Method method, std::string_view request,
                                   std::chrono::milliseconds timeout) {
  if (request.size() > kLongestRequest) {
    throw Failure(ZAP_ERR_PARAMETER, "the request is over the limit of {}",
                  format_size(kLongestRequest));
  }
  zap_rpc_call_t call = nullptr;
  const zap_err_t status = submit(call, method, request, timeout);
  if (status == ZAP_ERR_NOT_CONNECTED) {
    throw end();
  }
  throw_if_failed(status);
  return CallHandle(call);
}

std::string Session::finish(const CallHandle& call) {
  const zap_rpc_result* result = nullptr;
  throw_if_failed(zap_rpc_wait(call.get(), -1, &result));
  if (result->outcome == ZAP_RPC_REPLIED) {
    const Bytes reply = bytes_at(result->data, result->len);
    return {reply.begin(), reply.end()};
  }
  if (result->outcome == ZAP_RPC_TIMED_OUT) {
    const std::lock_guard lock(mutex_);
    cause_ =
        Lost(ZAP_ERR_TIMEOUT, "{} gave no answer within {}", address_, format_duration(timeout_));
  }
  if (result->outcome != ZAP_RPC_FAILED || result->code == ZAP_ERR_NOT_CONNECTED) {
    throw end();
  }
  if (result->code == ZAP_RPC_NO_METHOD) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "{} is not a zapd, or is too old for this", address_);
  }
  const bool known =
      result->code > ZAP_ERR_OK && result->code <= ZAP_ERR_LAPSED && result->code != ZAP_ERR_LAST;
  throw Failure(known ? static_cast<zap_err_t>(result->code) : ZAP_ERR_REMOTE_OPERATION, "{}",
                result->error);
}

std::string Session::await(const CallHandle& call) {
  constexpr int kPingPeriodMs = 100;
  for (const zap_rpc_result* result = nullptr;
       zap_rpc_wait(call.get(), kPingPeriodMs, &result) == ZAP_ERR_TIMEOUT;) {
    finish(start(Method::kPing, {}, timeout_));
  }
  return finish(call);
}

std::string Session::call(Method method, std::string_view request, Pace pace,
                          std::chrono::milliseconds extra) {
  return pace == Pace::kSlow ? await(start(method, request, kNoTimeout))
                             : finish(start(method, request, timeout_ + extra));
}

bool Session::tell(Method method, std::string_view request, std::function<void()> answered) {
  using Callback = std::function<void()>;
  auto callback = answered ? std::make_unique<Callback>(std::move(answered)) : nullptr;
  zap_rpc_call_t started = nullptr;
  if (submit(started, method, request, kNoTimeout) != ZAP_ERR_OK) {
    return false;
  }
  const CallHandle call(started);
  const auto done = [](zap_rpc_call_t /*call*/, const zap_rpc_result* /*result*/, void* context) {
    attempt(*std::unique_ptr<Callback>(static_cast<Callback*>(context)), set_error);
  };
  // If it has ended already, there is nothing to wait for.
  return callback && zap_rpc_then(started, done, callback.get()) && callback.release() != nullptr;
}

Session::CallHandle Session::offer(Map& desk, Map& buffer, const PublishRequest& options) {
  const std::string request = encode(options);
  zap_rpc_call_t call = nullptr;
  zap_err_t status = ZAP_ERR_OK;
  {
    const std::lock_guard lock(mutex_);  // the daemon goes by the last two shares
    for (Map* map : {&desk, &buffer}) {
      status = status == ZAP_ERR_OK ? zap_rpc_share(connection_, map, nullptr, 0) : status;
    }
    if (status == ZAP_ERR_OK) {
      status = submit(call, Method::kPublish, request, kNoTimeout);
    }
  }
  if (status == ZAP_ERR_NOT_CONNECTED) {
    abort();
    throw Lost(status, "{}", zap_last_error());
  }
  throw_if_failed(status);
  return CallHandle(call);
}

std::pair<Record, MapReference> Session::open(const Target& target, unsigned access) {
  std::unique_lock lock(mutex_);
  const std::uint64_t ticket = ++last_ticket_;
  awaited_.emplace(ticket, nullptr);
  lock.unlock();
  const auto collect = [&] {
    const std::lock_guard again(mutex_);
    return std::move(awaited_.extract(ticket).mapped());
  };
  Record record;
  try {
    record = decode<Record>(
        call(Method::kOpen, encode(OpenRequest{target, access, ticket}), Pace::kSlow));
  } catch (...) {
    collect();
    throw;
  }
  MapReference map = collect();
  const bool describes = (record.flags & ZAP_REGION_VERSIONED) != 0 && target.slot == 0;
  if (!map ||
      (target.slot == 0 && map->length() != (describes ? Version::kPackedSize : record.size)) ||
      !map->allows(describes ? unsigned{ZAP_ACCESS_READ} : access)) {
    throw Failure(ZAP_ERR_TRANSPORT, "{} did not share the memory of '{}'", address_, target.name);
  }
  return {std::move(record), std::move(map)};
}

}  // namespace libzap::region
