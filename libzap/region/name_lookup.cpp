#include "libzap/region/name_lookup.hpp"

#include <thread>

#include "libzap/core/endpoint/endpoint.hpp"
#include "support/signals.hpp"

namespace libzap::region {

Task<std::vector<SocketAddress>> NameLookup::run() {
  const Executor& executor = co_await OwnExecutor();
  if ((executor.may_block() && !executor.is_interruptible()) || !address_.has_host_name()) {
    co_return look_up_server(address_);
  }
  {
    const BlockedSignals blocked;
    std::thread(&NameLookup::look_up, shared_from_this()).detach();
  }
  co_await ended_.wait(Clock::now() + std::chrono::hours(1));
  if (!has_result_) {
    throw Failure(ZAP_ERR_ADDRESS, "gave up on looking up '{}'", printable(address_.host));
  }
  if (status_ != ZAP_ERR_OK) {
    throw Failure(status_, "{}", cause_);
  }
  co_return std::move(candidates_);
}

void NameLookup::look_up() noexcept {
  status_ = attempt([this] { candidates_ = look_up_server(address_); },
                    [this](zap_err_t status, const char* cause) {
                      keep_cause(cause_, cause);
                      return status;
                    });
  has_result_ = true;
  ended_.set();
}

}  // namespace libzap::region
