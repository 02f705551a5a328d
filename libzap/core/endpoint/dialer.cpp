#include "libzap/core/endpoint/dialer.hpp"

#include <algorithm>

namespace libzap {
namespace {

// An address family that this host cannot reach tells the least. Next comes an absent server.
int how_telling(zap_err_t status) {
  switch (status) {
    case ZAP_ERR_ADDRESS:
    case ZAP_ERR_ROUTE:
      return 0;
    case ZAP_ERR_CONNECT:
    case ZAP_ERR_HOST_UNREACHABLE:
    case ZAP_ERR_TIMEOUT:
      return 1;
    default:
      return 2;
  }
}

}  // namespace

void Dialer::note_failure(const Failure& failure) {
  if (!failure_ || how_telling(failure_->status()) < std::max(how_telling(failure.status()), 1)) {
    failure_ = failure;
  }
}

std::unique_ptr<Link> Dialer::dial_next(EndpointBase& endpoint) {
  while (!candidates_.empty()) {
    const SocketAddress place = candidates_.front();
    candidates_.erase(candidates_.begin());
    try {
      auto link = endpoint.make_link();
      endpoint.addressing().set_ends({}, place);
      link->connect(place, data_);
      return link;
    } catch (const Failure& failure) {
      note_failure(failure);
    }
  }
  throw Failure(failure_.value_or(Failure(ZAP_ERR_ADDRESS, "there is no address to try")));
}

}  // namespace libzap
