#pragma once

#include "libzap/core/endpoint/connection.hpp"
#include "libzap/core/endpoint/listener.hpp"

namespace libzap {

class Endpoint;

struct DropEndpoint {
  void operator()(Endpoint* endpoint) const;
};

// Owns one user reference to an endpoint.
using EndpointHandle = std::unique_ptr<Endpoint, DropEndpoint>;

// What the application holds as a zap_ep_t. It is made before its role is known, and then starts
// either its Listener or its Connection. Any thread may use it.
//
// *Users* are the application's references. Together they have one reference to the object.
class Endpoint final : public EndpointBase {
 public:
  struct ConnectOptions {
    std::string host{};  // the name from which the addresses were looked up, if any
    Bytes data{};
    int pool = -1;
    bool blocking = false;
  };

  static EndpointHandle make(Transport& transport, zap_cb_fn_t callback, Group* group,
                             const Settings& settings);

  void add_user();
  void drop_user();

  // These two put what was tried before the cause of a failure. The first blocks to look up a
  // name; for the second, look_up_server() has done that.
  void listen(const Address& address);
  void connect(const Address& address, std::vector<SocketAddress> candidates, Bytes data);

  // `address` is null if the application gave a sockaddr.
  void listen(const Address* address, const std::vector<SocketAddress>& candidates);
  void connect(const Address* address, std::vector<SocketAddress> candidates,
               ConnectOptions options);

  // Also drops the user reference that came with the request.
  void reject(Bytes data);
  void close(Connection::Closing how);
  void abort() { close(Connection::Closing::kAbort); }

  // An overlay can be set only on a new endpoint, or on one whose request awaits an answer.
  void set_overlay(std::shared_ptr<Overlay> overlay);

  [[nodiscard]] Connection& connection() { return connection_; }
  [[nodiscard]] const char* peer_identity() const;

 private:
  Endpoint(Transport& transport, zap_cb_fn_t callback, const Settings& settings,
           std::shared_ptr<Group> group)
      : EndpointBase(transport, callback, settings, std::move(group)) {}
  ~Endpoint() override { delete listener_; }

  void destroy() noexcept override;
  void start(Addressing::Role role, const Address* address, std::string host,
             const std::function<void()>& start_role);

  std::atomic<std::uint32_t> users_ = 1;
  std::atomic<bool> listens_ = false;
  std::atomic<Listener*> listener_ = nullptr;  // owned; made only for an endpoint that listens
  Connection connection_{*this};
};

// The socket addresses of a server. This blocks to look up a name, and throws Failure.
std::vector<SocketAddress> look_up_server(const Address& address);

inline Endpoint& endpoint_of(zap_ep_t ep) { return *static_cast<Endpoint*>(ep); }

}  // namespace libzap
