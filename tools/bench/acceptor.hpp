#pragma once

#include <zap/rpc.h>

#include <functional>
#include <memory>
#include <vector>

#include "cli/address.hpp"
#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::bench {

// The server's side of one client's connection. The Acceptor owns it until the connection ends.
class Session : Immovable {
 public:
  virtual ~Session() = default;

  // Runs on the connection's I/O thread, for every event but the terminal one. If it throws, the
  // client is dropped.
  virtual void on_event(zap_ep_t ep, const zap_event& event) = 0;
};

// Listens for clients, and keeps a Session for each one that it accepts. The main thread owns it.
// The two functions that it is given run on I/O threads, one call at a time.
class Acceptor : Immovable {
 public:
  // Makes a session from a client's connect data. If it throws, the client is rejected with the
  // exception's text.
  using SessionFactory = std::function<std::unique_ptr<Session>(zap_ep_t ep, Bytes request)>;

  // Returns the only method that an RPC client may call.
  using RpcMethodSelector = std::function<zap_rpc_method(zap_ep_t ep)>;

  Acceptor(SessionFactory make_session, RpcMethodSelector select_rpc_method,
           std::size_t rpc_window);
  ~Acceptor();  // The destructor drops every client, and returns when no Session is left.

  // Starts to listen, and prints the address on stderr. Throws Failure.
  void listen(const cli::Address& address);

 private:
  struct State;

  State& state_;
  std::vector<cli::EndpointHandle> listeners_;
};

}  // namespace libzap::bench
