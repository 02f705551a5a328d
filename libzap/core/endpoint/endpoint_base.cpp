#include "libzap/core/endpoint/endpoint_base.hpp"

namespace libzap {

EndpointBase::EndpointBase(Transport& transport, zap_cb_fn_t callback, const Settings& settings,
                           std::shared_ptr<Group> group)
    : transport_(transport),
      settings_(settings),
      group_(std::move(group)),
      addressing_(transport.plugin().name),
      dispatcher_(this, callback) {}

EndpointBase::~EndpointBase() {
  if (IoThread* counted_on = thread) {
    --counted_on->stats().endpoints;
  }
}

void EndpointBase::join_group(Runnable& runnable) const {
  if (group_) {
    group_->add_member(runnable);
  }
}

void EndpointBase::leave_group(Runnable& runnable) const {
  if (group_) {
    group_->remove_member(runnable);
  }
}

void EndpointBase::set_end_cause(std::string cause) noexcept {
  end_cause_ = std::move(cause);
  has_ended_ = true;
}

void EndpointBase::check_own_process() const {
  if (is_inherited()) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint belongs to the parent process; make a new one");
  }
}

void EndpointBase::check_connected() const {
  check_own_process();
  if (state != ZAP_EP_CONNECTED) {
    const std::string_view cause = end_cause();
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the endpoint is not connected{}{}",
                  cause.empty() ? "" : ": ", cause);
  }
}

}  // namespace libzap
