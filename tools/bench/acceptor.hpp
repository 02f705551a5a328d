#pragma once

#include <zap/rpc.h>

#include <functional>
#include <memory>
#include <vector>

#include "cli/address.hpp"
#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::bench {

// What a server does for one client.
class Session : Immovable {
 public:
  virtual ~Session() = default;

  // On the client's I/O thread, for all but its terminal event. A throw drops the client.
  virtual void on_event(zap_ep_t ep, const zap_event& event) = 0;
};

// Listeners and their clients.
class Acceptor : Immovable {
 public:
  // Looks at a client's connect data. A throw rejects the client, with that text.
  using SessionFactory = std::function<std::unique_ptr<Session>(zap_ep_t ep, Bytes request)>;

  // Gives the one method that a client of RPC is served.
  using RpcMethodSelector = std::function<zap_rpc_method(zap_ep_t ep)>;

  Acceptor(SessionFactory make_session, RpcMethodSelector select_rpc_method,
           std::size_t rpc_window);
  ~Acceptor();  // drops every client, and returns when no Service is left

  // Says so on stderr. Throws Failure.
  void listen(const cli::Address& address);

 private:
  struct State;

  State& state_;
  std::vector<cli::EndpointHandle> listeners_;
};

}  // namespace libzap::bench
