#include "tools/bench/acceptor.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <zap/cxx/basics.hpp>

#include "cli/program.hpp"

namespace libzap::bench {

// The state that the callbacks use, from any I/O thread. It is never destroyed, because a
// connection request may be on its way to the callback while its listener is closed.
struct Acceptor::State {
  struct Client {
    State& state;
    std::unique_ptr<Session> session;
  };

  static State& make() {
    static auto* const all = new std::list<State>();
    return all->emplace_back();
  }

  static void on_request(zap_ep_t ep, zap_event_t event);
  static void on_client_event(zap_ep_t ep, zap_event_t event);
  void accept(zap_ep_t ep, Bytes request);
  void accept_rpc(zap_event& request);

  std::size_t rpc_window = 0;
  std::mutex mutex;
  std::condition_variable emptied;
  SessionFactory make_session;  // This function and the next are empty once the server is stopping.
  RpcMethodSelector select_rpc_method;
  std::unordered_map<zap_ep_t, Client> clients;
};

void Acceptor::State::accept(zap_ep_t ep, Bytes request) {
  const std::lock_guard lock(mutex);
  if (!make_session) {
    throw Failure(ZAP_ERR_CONNECT, "the server is stopping");
  }
  zap_set_ucontext(ep,
                   &clients.emplace(ep, Client{*this, make_session(ep, request)}).first->second);
  if (const zap_err_t status = zap_accept(ep, on_client_event, nullptr, 0); status != ZAP_ERR_OK) {
    clients.erase(ep);
    cli::check(status);
  }
}

void Acceptor::State::accept_rpc(zap_event& request) {
  const std::lock_guard lock(mutex);
  if (!select_rpc_method) {
    throw Failure(ZAP_ERR_CONNECT, "the server is stopping");
  }
  const zap_rpc_method method = select_rpc_method(request.ep);
  const zap_rpc_options options{sizeof options, nullptr, &method, 1,
                                rpc_window,     nullptr, nullptr, 0};
  cli::check(zap_rpc_accept(nullptr, &request, &options));
}

void Acceptor::State::on_request(zap_ep_t ep, zap_event_t event) {
  try {
    State& state = *static_cast<State*>(zap_get_ucontext(ep));
    if (zap_rpc_can_accept(event)) {
      state.accept_rpc(*event);
    } else {
      state.accept(ep, {event->data, event->data_len});
    }
  } catch (const std::exception& error) {
    cli::say("Warning", fmt::format("rejected {}: {}", zap_ep_peer_addr(ep), error.what()));
    cli::reject(ep, error.what());
  }
}

void Acceptor::State::on_client_event(zap_ep_t ep, zap_event_t event) {
  Client& client = *static_cast<Client*>(zap_get_ucontext(ep));
  if (event->type == ZAP_EVENT_DISCONNECTED || event->type == ZAP_EVENT_CONNECT_ERROR) {
    State& state = client.state;
    const std::lock_guard lock(state.mutex);
    state.clients.erase(ep);
    zap_free(ep);
    state.emptied.notify_all();
    return;
  }
  const RemoteMap unwanted(event->map);
  try {
    client.session->on_event(ep, *event);
  } catch (const std::exception& error) {
    if (zap_ep_connected(ep) != 0) {
      cli::say("Warning", fmt::format("dropped {}: {}", zap_ep_peer_addr(ep), error.what()));
      zap_abort(ep);
    }
  }
}

Acceptor::Acceptor(SessionFactory make_session, RpcMethodSelector select_rpc_method,
                   std::size_t rpc_window)
    : state_(State::make()) {
  state_.make_session = std::move(make_session);
  state_.select_rpc_method = std::move(select_rpc_method);
  state_.rpc_window = rpc_window;
}

Acceptor::~Acceptor() {
  listeners_.clear();
  std::unique_lock lock(state_.mutex);
  state_.make_session = nullptr;
  state_.select_rpc_method = nullptr;
  for (const auto& [ep, client] : state_.clients) {
    zap_abort(ep);
  }
  state_.emptied.wait(lock, [&] { return state_.clients.empty(); });
}

void Acceptor::listen(const cli::Address& address) {
  cli::EndpointHandle ep = address.new_endpoint(State::on_request, &state_);
  cli::check(zap_listen_addr(ep.get(), address.handle.get()));
  cli::say("Info", fmt::format("listening on {}", zap_ep_local_addr(ep.get())));
  listeners_.push_back(std::move(ep));
}

}  // namespace libzap::bench
