#include "tools/bench/reception.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <zap/cxx/basics.hpp>

#include "cli/program.hpp"

namespace libzap::bench {

// Never destroyed: a request may be on its way to the callback while its listener is closed.
struct Reception::State {
  struct Client {
    State& state;
    std::unique_ptr<Service> service;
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
  Admit admit;  // both are empty once the server is stopping
  AdmitRpc admit_rpc;
  std::unordered_map<zap_ep_t, Client> clients;
};

void Reception::State::accept(zap_ep_t ep, Bytes request) {
  const std::lock_guard lock(mutex);
  if (!admit) {
    throw Failure(ZAP_ERR_CONNECT, "the server is stopping");
  }
  zap_set_ucontext(ep, &clients.emplace(ep, Client{*this, admit(ep, request)}).first->second);
  if (const zap_err_t status = zap_accept(ep, on_client_event, nullptr, 0); status != ZAP_ERR_OK) {
    clients.erase(ep);
    cli::check(status);
  }
}

void Reception::State::accept_rpc(zap_event& request) {
  const std::lock_guard lock(mutex);
  if (!admit_rpc) {
    throw Failure(ZAP_ERR_CONNECT, "the server is stopping");
  }
  const zap_rpc_method method = admit_rpc(request.ep);
  const zap_rpc_options options{sizeof options, nullptr, &method, 1,
                                rpc_window,     nullptr, nullptr, 0};
  cli::check(zap_rpc_accept(nullptr, &request, &options));
}

void Reception::State::on_request(zap_ep_t ep, zap_event_t event) {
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

void Reception::State::on_client_event(zap_ep_t ep, zap_event_t event) {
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
    client.service->on_event(ep, *event);
  } catch (const std::exception& error) {
    if (zap_ep_connected(ep) != 0) {
      cli::say("Warning", fmt::format("dropped {}: {}", zap_ep_peer_addr(ep), error.what()));
      zap_abort(ep);
    }
  }
}

Reception::Reception(Admit admit, AdmitRpc admit_rpc, std::size_t rpc_window)
    : state_(State::make()) {
  state_.admit = std::move(admit);
  state_.admit_rpc = std::move(admit_rpc);
  state_.rpc_window = rpc_window;
}

Reception::~Reception() {
  listeners_.clear();
  std::unique_lock lock(state_.mutex);
  state_.admit = nullptr;
  state_.admit_rpc = nullptr;
  for (const auto& [ep, client] : state_.clients) {
    zap_abort(ep);
  }
  state_.emptied.wait(lock, [&] { return state_.clients.empty(); });
}

void Reception::listen(const cli::Address& address) {
  cli::EndpointHandle ep = address.new_endpoint(State::on_request, &state_);
  cli::check(zap_listen_addr(ep.get(), address.handle.get()));
  cli::say("Info", fmt::format("listening on {}", zap_ep_local_addr(ep.get())));
  listeners_.push_back(std::move(ep));
}

}  // namespace libzap::bench
