#pragma once

#include <unordered_map>

#include "libzap/rpc/connection.hpp"

struct zap_rpc_server {};

namespace libzap::rpc {

// A listener that gives every peer the same methods.
class Server : public zap_rpc_server, public Overlay, public std::enable_shared_from_this<Server> {
 public:
  static Server& listen(const Address& address, const Options& options);
  explicit Server(Options options) : options_(std::move(options)) {}

  [[nodiscard]] Endpoint& endpoint() const { return *listener_; }

  // Closes the listener and the connections. This may not be used afterwards.
  void free();

  void take(zap_event& event, bool own) noexcept override;

 private:
  void admit(const zap_event& request);
  void forget(Connection& connection);

  const Options options_;
  EndpointHandle listener_;  // which in turn keeps this

  std::mutex mutex_;
  bool closed_ = false;
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
};

}  // namespace libzap::rpc
