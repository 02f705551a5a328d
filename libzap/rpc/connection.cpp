#include "libzap/rpc/connection.hpp"

#include <zap/ext.h>

namespace libzap::rpc {

EndpointHandle new_endpoint(const Address& address, const Options& options) {
  EndpointHandle endpoint =
      Endpoint::make(Transport::named(address.transport), nullptr, options.group,
                     options.settings ? *options.settings : settings_in(options.group));
  endpoint->context = options.context;
  return endpoint;
}

Connection::Connection(Endpoint& endpoint, const Options& options, OnEnd on_end)
    : channel_(endpoint),
      caller_(channel_, *this, options.window, options.queues),
      responder_(channel_, *this, options.methods, options.window, options.max_request),
      window_(options.window),
      on_event_(options.on_event),
      on_end_(std::move(on_end)) {}

std::shared_ptr<Connection> Connection::connect(const Address& address,
                                                std::vector<SocketAddress> candidates,
                                                const Options& options) {
  const EndpointHandle endpoint = new_endpoint(address, options);
  auto connection = std::make_shared<Connection>(*endpoint, options, nullptr);
  endpoint->set_overlay(connection);
  try {
    endpoint->connect(address, std::move(candidates), encode_greeting(options.window));
  } catch (...) {
    endpoint->set_overlay(nullptr);
    throw;
  }
  return connection;
}

std::shared_ptr<Connection> Connection::prepare(const zap_event& request, const Options& options,
                                                OnEnd on_end) {
  const auto window = decode_greeting({request.data, request.data_len});
  if (request.type != ZAP_EVENT_CONNECT_REQUEST || !window) {
    throw Failure(ZAP_ERR_PARAMETER, "this is a zap RPC service, and the peer asked for none");
  }
  auto connection = std::make_shared<Connection>(endpoint_of(required(request.ep, "the endpoint")),
                                                 options, std::move(on_end));
  connection->peers_window_ = *window;
  return connection;
}

void Connection::accept(void* context) {
  endpoint().set_overlay(shared_from_this());
  void* before = endpoint().context.exchange(context);
  try {
    endpoint().connection().accept(nullptr, encode_greeting(window_), -1);
  } catch (...) {
    endpoint().context = before;
    endpoint().set_overlay(nullptr);
    throw;
  }
  endpoint().drop_user();
}

Call& Connection::call(std::uint32_t method, Bytes payload, std::chrono::milliseconds timeout) {
  return caller_.start({shared_from_this(), &caller_}, method, payload, timeout);
}

void Connection::share(Map& map, Bytes message) {
  if (message.size() > channel_.longest_inline()) {
    throw Failure(ZAP_ERR_NO_SPACE, "a share's message here has at most {} bytes",
                  channel_.longest_inline());
  }
  endpoint().check_own_process();
  post_overlay_send(endpoint(), encode(Header{Kind::kShare}), message, &map);
}

bool Connection::wait(Time deadline, const std::function<bool()>& done) {
  endpoint().check_own_process();
  return signal_.wait(endpoint().group(), PollMode::kSleep, deadline, done);
}

void Connection::wait_connected(int timeout_ms) {
  if (!wait(deadline_after(timeout_ms), [this] { return stage_ != Stage::kConnecting; })) {
    throw Failure(ZAP_ERR_TIMEOUT, "it has not yet connected");
  }
  if (const auto cause = failure()) {
    throw Failure(*cause);
  }
}

std::optional<Failure> Connection::failure() {
  const auto lock = channel_.lock();
  if (!channel_.failed()) {
    return std::nullopt;
  }
  return Failure(channel_.status(), "{}", channel_.cause());
}

void Connection::await_end(Time deadline) {
  const auto is_over = [this] { return stage_ == Stage::kOver; };
  if (!IoThread::inside(endpoint().group()) && !wait(deadline, is_over)) {
    endpoint().abort();
    wait(kNever, is_over);
  }
}

void Connection::free() {
  const auto last = std::move(handle_);
  endpoint().abort();
  await_end(kNever);
}

// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
void Connection::take(zap_event& event, bool own) noexcept {
  const bool message = event.type == ZAP_EVENT_RECV_COMPLETE || event.type == ZAP_EVENT_RENDEZVOUS;
  const bool terminal = event.type == ZAP_EVENT_DISCONNECTED ||
                        event.type == ZAP_EVENT_CONNECT_ERROR || event.type == ZAP_EVENT_REJECTED;
  const auto handle = [&] {
    if (message) {
      on_message(event);
    } else if (own) {
      on_read(event);
    } else if (event.type == ZAP_EVENT_CONNECTED) {
      on_connected(event);
    } else if (terminal) {
      record_cause(event);
    }
  };
  attempt(handle, [&](zap_err_t status, const char* cause) {
    const auto lock = channel_.lock();
    channel_.give_up(status, cause);
    return status;
  });
  if (terminal) {
    finish(event);
  } else if (!message && !own && on_event_ != nullptr) {
    on_event_(event.ep, &event);
  }
}

void Connection::on_connected(const zap_event& event) {
  if (peers_window_ == 0) {
    peers_window_ = decode_greeting({event.data, event.data_len}).value_or(0);
  }
  if (peers_window_ == 0) {
    throw Failure(ZAP_ERR_CONNECT, "it is a zap server, but not of RPC");
  }
  caller_.on_open(peers_window_);
  stage_ = Stage::kOpen;
  signal_.notify();
}

[[gnu::flatten]] void Connection::on_message(const zap_event& event) {
  const Header header = decode({event.data, event.data_len});
  if (header.kind == Kind::kShare) {
    on_share(event);
    return;
  }
  const Bytes payload = Bytes(event.data, event.data_len).subspan(Header::kSize);
  MapReference remote = event.map == nullptr ? nullptr : share_reference(map_of(event.map));
  if (payload.size() > kLongestInline ||
      (remote && (remote->length() > ZAP_RPC_MAX_PAYLOAD || remote->length() == 0 ||
                  !remote->allows(ZAP_ACCESS_READ)))) {
    violation("sent a payload that is over the limit, or cannot be read");
  }
  switch (header.kind) {
    case Kind::kCall:
      responder_.on_call({shared_from_this(), &responder_}, header, payload, std::move(remote));
      break;
    case Kind::kCancel:
      responder_.on_cancel(header);
      break;
    case Kind::kRelease:
      responder_.on_release(header);
      break;
    default:
      caller_.on_answer(header, payload, std::move(remote));
  }
}

void Connection::on_share(zap_event event) {
  if (event.map == nullptr) {
    violation("sent a share without a map");
  }
  if (on_event_ != nullptr) {
    event.data_len -= Header::kSize;
    event.data = event.data_len == 0 ? nullptr : event.data + Header::kSize;
    map_of(event.map).add_user();  // for the application, as the core keeps its own reference
    on_event_(event.ep, &event);
  }
}

// A flush needs nothing, as the terminal event follows.
void Connection::on_read(const zap_event& event) {
  reads_failed_ = reads_failed_ || event.status != ZAP_ERR_OK;
  if (event.status != ZAP_ERR_OK && event.status != ZAP_ERR_FLUSH) {
    throw Failure(event.status, "cannot read a payload: {}", zap_last_error());
  }
  if (!reads_failed_ && event.context == &caller_) {
    caller_.on_fetched();
  } else if (!reads_failed_ && endpoint().state == ZAP_EP_CONNECTED) {
    responder_.on_fetched();
  }
}

void Connection::record_cause(const zap_event& event) {
  std::string cause = zap_last_error();
  if (event.type == ZAP_EVENT_REJECTED && event.data_len > 0) {
    const std::string reason(event.data, event.data + event.data_len);
    cause += ": " + printable(reason.substr(0, reason.find('\0')));
  }
  const auto lock = channel_.lock();
  channel_.record_end(event.status == ZAP_ERR_OK ? ZAP_ERR_NOT_CONNECTED : event.status,
                      cause.c_str());
}

void Connection::finish(zap_event& event) noexcept {
  responder_.on_end();
  caller_.on_end();
  if (on_event_ != nullptr) {
    set_error(event.status, channel_.cause().c_str());
    on_event_(event.ep, &event);
  }
  if (const OnEnd on_end = std::move(on_end_)) {
    on_end(*this);
  }
  stage_ = Stage::kOver;
  signal_.notify();
}

}  // namespace libzap::rpc
