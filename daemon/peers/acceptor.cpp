#include "daemon/peers/acceptor.hpp"

#include <algorithm>
#include <thread>

#include "cli/program.hpp"
#include "daemon/runtime/reserve.hpp"
#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

using region::Method;

Peer& peer_of(zap_ep_t ep) { return *static_cast<Peer*>(zap_get_ucontext(ep)); }

}  // namespace

Group Acceptor::make_group(const Config::Io& io) {
  constexpr unsigned kMostByDefault = 8;
  zap_group_options options{};
  options.threads = io.threads;
  options.poll = io.poll;
  if (!io.cpus.text.empty()) {
    options.cpus = io.cpus.text.c_str();
  } else if (io.threads == 0) {
    options.threads = std::clamp(std::thread::hardware_concurrency() / 2, 1U, kMostByDefault);
  }
  try {
    return Group(options);
  } catch (const Error& error) {
    if (error.status() == ZAP_ERR_PARAMETER) {
      io.cpus.origin.refuse("{}", error.what());
    }
    throw;
  }
}

Acceptor::Acceptor(cli::MainLoop& loop, Observer& observer, const Config::Io& io,
                   const std::vector<Method>& methods)
    : loop_(loop), observer_(observer), group_(make_group(io)) {
  const auto ping = [](zap_rpc_request_t request, const void*, std::size_t, void*) {
    zap_rpc_reply(request, nullptr, 0);  // here, so that a busy main thread does not look dead
  };
  methods_.push_back({static_cast<std::uint32_t>(Method::kPing), ping, nullptr});
  for (const Method method : methods) {
    const auto number = static_cast<std::uint32_t>(method);
    methods_.push_back({number, on_call, pointer_to(number)});
  }
}

std::pair<cli::EndpointHandle, ListenerInfo*> Acceptor::listen(const cli::Address& address) {
  listener_infos_.push_back(
      {*this, address.can(ZAP_CAP_DIRECT), address.can(ZAP_CAP_REGISTRATION)});
  try {
    cli::EndpointHandle ep =
        address.new_endpoint(on_request, &listener_infos_.back(), group_ ? group_->get() : nullptr);
    cli::check(zap_listen_addr(ep.get(), address.handle.get()));
    return {std::move(ep), &listener_infos_.back()};
  } catch (...) {
    listener_infos_.pop_back();
    throw;
  }
}

void Acceptor::on_request(zap_ep_t ep, zap_event_t event) noexcept {
  const ListenerInfo& listener_info = *static_cast<ListenerInfo*>(zap_get_ucontext(ep));
  Acceptor& acceptor = listener_info.acceptor;
  ++acceptor.connections_;
  attempt([&] { acceptor.receive(listener_info, *event); },
          [&](zap_err_t status, const char* cause) {
            --acceptor.connections_;
            acceptor.turn_away(ep, cause);
            return status;
          });
}

// If this throws, the host knows nothing of the peer.
void Acceptor::receive(const ListenerInfo& listener_info, zap_event& request) {
  constexpr std::size_t kWindow = 64;
  reserve::require();
  const bool speaks_rpc = zap_rpc_can_accept(&request);
  if (!speaks_rpc && request.data_len > 0) {
    throw Failure(ZAP_ERR_CONNECT,
                  "this is zapd, which takes no connect data; zapctl bench needs --region here");
  }
  if (connections_ > limit_) {
    throw Failure(ZAP_ERR_RESOURCE, "the daemon is at its limit of {} connections", limit());
  }
  const auto peer = std::make_shared<Peer>(listener_info, request.ep, speaks_rpc);
  zap_set_ucontext(request.ep, peer.get());
  loop_.post([this, peer] { observer_.on_arrival(peer); });
  const zap_rpc_options options{sizeof options, nullptr,  methods_.data(), methods_.size(),
                                kWindow,        on_event, peer.get(),      region::kLongestRequest};
  if (speaks_rpc && zap_rpc_accept(nullptr, &request, &options) != ZAP_ERR_OK) {
    reject(peer, zap_last_error());
  }
}

void Acceptor::accept(const PeerPtr& peer) {
  if (zap_accept(peer->ep.get(), on_event, nullptr, 0) == ZAP_ERR_OK) {
    zap_free(peer->ep.get());  // the request's reference
  } else {
    reject(peer, zap_last_error());
  }
}

void Acceptor::reject(const PeerPtr& peer, const std::string& reason) {
  turn_away(peer->ep.get(), reason.c_str());
  post_end(*peer);
}

void Acceptor::turn_away(zap_ep_t ep, const char* reason) {
  ++rejections_;
  log::warn("rejected {}: {}", zap_ep_peer_addr(ep), reason);
  cli::reject(ep, reason);
}

void Acceptor::post_end(Peer& peer) {
  loop_.post([this, peer = peer.shared_from_this()] {
    --connections_;
    observer_.on_end(peer);
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): a peer whose end went unheard would stop every reload
void Acceptor::on_event(zap_ep_t ep, zap_event_t event) noexcept {
  Peer& peer = peer_of(ep);
  Acceptor& acceptor = peer.listener.acceptor;
  if (event->type == ZAP_EVENT_RENDEZVOUS) {
    peer.shared = {std::move(peer.shared[1]), RemoteMap(event->map)};
  } else if (event->type == ZAP_EVENT_READ_COMPLETE || event->type == ZAP_EVENT_WRITE_COMPLETE) {
    Completion::on_done(event->status, event->context);
  } else if (event->type == ZAP_EVENT_CONNECTED && peer.plain) {
    acceptor.loop_.post(
        [&acceptor, peer = peer.shared_from_this()] { acceptor.observer_.on_connected(peer); });
  } else if (event->type == ZAP_EVENT_CONNECTED) {
    peer.set_rpc(zap_rpc_of_ep(ep));
  } else if (event->type == ZAP_EVENT_DISCONNECTED || event->type == ZAP_EVENT_CONNECT_ERROR) {
    peer.set_rpc(nullptr);
    acceptor.post_end(peer);
  }
}

void Acceptor::on_call(zap_rpc_request_t request, const void* data, std::size_t length,
                       void* method) noexcept {
  Peer& peer = peer_of(zap_rpc_ep(zap_rpc_of_request(request)));
  Acceptor& acceptor = peer.listener.acceptor;
  const auto which = static_cast<Method>(address_of(method));
  const auto pass_on = [&] {
    const Bytes bytes = bytes_at(data, length);
    auto call = std::make_shared<Call>(peer.shared_from_this(), which,
                                       std::string(bytes.begin(), bytes.end()));
    if (which == Method::kPublish || which == Method::kPush) {
      call->maps = std::exchange(peer.shared, {});
    }
    acceptor.loop_.post([&acceptor, request, call = std::move(call)] {
      call->take(request);
      acceptor.observer_.on_call(call);
    });
  };
  attempt(pass_on, [&](zap_err_t status, const char* cause) {
    return zap_rpc_fail(request, status, cause);
  });
}

}  // namespace libzap::daemon
