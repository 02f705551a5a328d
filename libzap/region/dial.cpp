#include "libzap/region/dial.hpp"

namespace libzap::region {

Task<ConnectionPtr> Dial::run(Login& login, Login::Terms terms, Group* group, Settings settings) {
  std::vector<SocketAddress> candidates = co_await lookup_->run();
  ConnectionPtr connection = Connection::connect(address_, std::move(candidates), group, settings);
  std::exception_ptr failure;
  try {
    {
      const std::lock_guard lock(mutex_);
      if (is_abandoned_) {
        throw Failure(ZAP_ERR_NOT_CONNECTED, "the connection is no longer wanted");
      }
      connection_ = connection;
    }
    co_await login.run(*connection, std::move(terms));
    co_return connection;
  } catch (...) {
    failure = std::current_exception();
  }
  co_await connection->close();
  std::rethrow_exception(failure);
}

ConnectionPtr Dial::abandon() {
  lookup_->abandon();
  std::unique_lock lock(mutex_);
  is_abandoned_ = true;
  ConnectionPtr connection = connection_;
  lock.unlock();
  if (connection) {
    connection->endpoint().abort();
  }
  return connection;
}

}  // namespace libzap::region
