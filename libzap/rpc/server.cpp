#include "libzap/rpc/server.hpp"

namespace libzap::rpc {

Server& Server::listen(const Address& address, const Options& options) {
  EndpointHandle listener = new_endpoint(address, options);
  const auto server = std::make_shared<Server>(options);
  listener->set_overlay(server);
  listener->listen(address);
  server->listener_ = std::move(listener);
  return *server;
}

void Server::admit(const zap_event& request) {
  const auto connection = Connection::prepare(
      request, options_, [self = shared_from_this()](Connection& ended) { self->forget(ended); });
  const std::lock_guard lock(mutex_);
  if (closed_) {
    throw Failure(ZAP_ERR_CONNECT, "the server is stopping");
  }
  connections_.emplace(connection.get(), connection);
  try {
    connection->accept(options_.context);
  } catch (...) {
    connections_.erase(connection.get());
    throw;
  }
}

void Server::forget(Connection& connection) {
  const std::lock_guard lock(mutex_);
  connections_.erase(&connection);
}

void Server::take(zap_event& event, bool /*own*/) noexcept {
  attempt([&] { admit(event); },
          [&](zap_err_t /*status*/, const char* cause) {
            constexpr std::size_t kLongestReason = 140;  // what every transport carries
            const Bytes reason = bytes_at(cause, strnlen(cause, kLongestReason));
            return attempt([&] { endpoint_of(event.ep).reject(reason); }, set_error);
          });
}

void Server::free() {
  listener_->check_own_process();
  const auto self = shared_from_this();
  const auto patience = listener_->settings().peer_timeout;
  listener_->abort();
  listener_.reset();
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto connections = std::exchange(connections_, {});
  lock.unlock();
  for (const auto& [key, connection] : connections) {
    connection->wind_down();
  }
  const Time deadline = Clock::now() + patience;
  for (const auto& [key, connection] : connections) {
    connection->await_end(deadline);
  }
}

}  // namespace libzap::rpc
