#include "libzap/core/endpoint/endpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace libzap {
namespace {

void check_fit(const Address& address, const zap_transport& plugin) {
  if (address.transport != plugin.name) {
    throw Failure(ZAP_ERR_PARAMETER, "the endpoint's transport is {}", plugin.name);
  }
  if (!address.path.empty() && (plugin.capabilities & ZAP_CAP_PATHS) == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "{} takes a host and a port, not a path", plugin.name);
  }
  std::vector<std::string_view> known;
  for (const char* const* name = plugin.options; name != nullptr && *name != nullptr; ++name) {
    known.emplace_back(*name);
  }
  for (const auto& option : address.options) {
    if (std::ranges::find(known, option.name) == known.end()) {
      throw Failure(ZAP_ERR_PARAMETER, "{} has no option '{}'; it takes {}{}", plugin.name,
                    option.name, fmt::join(known, ", "), known.empty() ? "none" : "");
    }
  }
}

}  // namespace

std::vector<SocketAddress> look_up_server(const Address& address) {
  std::vector<SocketAddress> candidates;
  trying_to("connect to", address.text, [&] {
    if (address.host == "*" || (address.port == 0 && address.path.empty())) {
      throw Failure(ZAP_ERR_PARAMETER, "* and port 0 are for listeners; name the server's");
    }
    candidates = address.resolve();
  });
  return candidates;
}

void DropEndpoint::operator()(Endpoint* endpoint) const { endpoint->drop_user(); }

EndpointHandle Endpoint::make(Transport& transport, zap_cb_fn_t callback, Group* group,
                              const Settings& settings) {
  if (group != nullptr) {
    group->check_own_process();
  }
  return EndpointHandle(new Endpoint(transport, callback, settings,
                                     group == nullptr ? nullptr : group->shared_from_this()));
}

// In a child process, destroying a link would end the parent's connection.
void Endpoint::destroy() noexcept {
  const Listener* listener = listener_;
  const bool has_link = (listener != nullptr && listener->has_link()) || connection_.has_link();
  if (!is_inherited() || !has_link) {
    delete this;
  }
}

// A callback may take a reference after the application has dropped its last.
void Endpoint::add_user() {
  if (users_.fetch_add(1, std::memory_order_relaxed) == 0) {
    retain();
  }
}

void Endpoint::drop_user() {
  if (users_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    // A connection carries on, because its callback can still close it. Nothing could close a
    // listener or an unanswered request later.
    if (listens_ || connection_.awaits_answer()) {
      abort();
    }
    release();
  }
}

// Leaves the state INIT, and returns to it if `start_role` throws.
void Endpoint::start(Addressing::Role role, const Address* address, std::string host,
                     const std::function<void()>& start_role) {
  check_own_process();
  std::shared_ptr<const Address> copy;
  if (address != nullptr) {
    check_fit(*address, plugin());
    copy = std::make_shared<Address>(*address);
  }
  const bool listens = role == Addressing::Role::kListener;
  if (zap_ep_state_t expected = ZAP_EP_INIT;
      !state.compare_exchange_strong(expected, listens ? ZAP_EP_LISTENING : ZAP_EP_CONNECTING)) {
    throw Failure(ZAP_ERR_BUSY, "an endpoint listens or connects only once; make a new one");
  }
  listens_ = listens;
  addressing().assign(role, std::move(copy), std::move(host));
  try {
    start_role();
  } catch (...) {
    addressing().clear();
    listens_ = false;
    state = ZAP_EP_INIT;
    throw;
  }
}

void Endpoint::listen(const Address& address) {
  trying_to("listen on", address.text, [&] {
    address.require_one_rail();
    listen(&address, address.resolve());
  });
}

void Endpoint::listen(const Address* address, const std::vector<SocketAddress>& candidates) {
  auto fresh = std::make_unique<Listener>(*this);
  if (Listener* none = nullptr; listener_.compare_exchange_strong(none, fresh.get())) {
    std::ignore = fresh.release();
  }
  start(Addressing::Role::kListener, address, {}, [&] { listener_.load()->start(candidates); });
}

void Endpoint::connect(const Address& address, std::vector<SocketAddress> candidates, Bytes data) {
  trying_to("connect to", address.text, [&] {
    address.require_one_rail();
    connect(&address, std::move(candidates), {address.host, data});
  });
}

void Endpoint::connect(const Address* address, std::vector<SocketAddress> candidates,
                       ConnectOptions options) {
  if (options.blocking && group() != nullptr) {
    check_may_wait(group());
  }
  // A callback that blocks here cannot complete this connection, nor another that blocks.
  const IoThread::Blocked blocked(options.blocking ? IoThread::current() : nullptr);
  const Retained retained(*this);  // the callback may free the endpoint before this returns
  auto dialer = std::make_unique<Dialer>(std::move(candidates), options.data);
  start(Addressing::Role::kActive, address, std::move(options.host),
        [&] { connection_.connect(std::move(dialer), options.pool); });
  if (options.blocking) {
    connection_.wait_until_open();
  }
}

void Endpoint::reject(Bytes data) {
  const zap_err_t status = connection_.reject(data);
  drop_user();
  throw_if_failed(status);
}

void Endpoint::close(Connection::Closing how) {
  const zap_ep_state_t now = state;
  if (is_inherited() || now == ZAP_EP_INIT) {
    return;
  }
  if (now == ZAP_EP_LISTENING || listens_) {
    listener_.load()->abort();
  } else {
    connection_.close(how);
  }
}

void Endpoint::set_overlay(std::shared_ptr<Overlay> overlay) {
  if (state != ZAP_EP_INIT && !connection_.awaits_answer() && overlay) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint has no connection request that awaits an answer");
  }
  dispatcher().set_overlay(std::move(overlay));
}

// Until the handshake is over, the active side may yet turn to another address and identity.
const char* Endpoint::peer_identity() const {
  check_own_process();
  return addressing().is_active() && !connection_.has_opened() ? "" : addressing().identity();
}

}  // namespace libzap
