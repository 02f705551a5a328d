#include "daemon/peers/call.hpp"

#include "cli/program.hpp"

namespace libzap::daemon {

bool Call::is_awaited() const { return request_ != nullptr && !zap_rpc_abandoned(request_); }

void Call::share(zap_map_t map, const std::string& message) const {
  cli::check(zap_rpc_share(zap_rpc_of_request(request_), map, message.data(), message.size()));
}

void Call::reply(const std::string& bytes) {
  if (request_ != nullptr) {
    zap_rpc_reply(std::exchange(request_, nullptr), bytes.data(), bytes.size());
  }
}

// A fault on the daemon's side must not look like one of the client's usage, rights or network.
void Call::fail(const Failure& failure) {
  const bool own =
      failure.status() == ZAP_ERR_LOCAL_OPERATION || failure.status() == ZAP_ERR_LOCAL_PERMISSION;
  fail(own ? ZAP_ERR_REMOTE_OPERATION : failure.status(), failure.what());
}

void Call::fail(zap_err_t status, const char* cause) noexcept {
  if (request_ != nullptr) {
    zap_rpc_fail(std::exchange(request_, nullptr), status, cause);
  }
}

}  // namespace libzap::daemon
