#include "transports/fabric/endpoint.hpp"

#include <rdma/fi_cm.h>

#include "transports/fabric/provider_sockets.hpp"
#include "transports/stream/linger.hpp"

namespace libzap::fabric {

Endpoint::Endpoint(zap_link_t link, Fabric fabric, fi_info& info)
    : link_(link),
      fabric_(std::move(fabric)),
      domain_(std::make_shared<Domain>(fabric_, info)),
      events_(link, fabric_),
      completions_(link, fabric_, domain_->get()) {
  for (std::size_t* depth : {&info.tx_attr->size, &info.rx_attr->size}) {
    *depth = std::min(*depth, CompletionQueue::kDepth / 2);
  }
  constexpr std::string_view kWhat = "cannot make an endpoint";
  endpoint_ = make<fid_ep>(
      kWhat, [&](auto** out) { return fi_endpoint(domain_->get(), &info, out, nullptr); });
  unanswered_ = std::exchange(info.handle, nullptr) != nullptr;
  check(gated([&] { return fi_ep_bind(get(), &events_.get()->fid, 0); }), kWhat);
  check(gated([&] { return fi_ep_bind(get(), &completions_.get()->fid, FI_TRANSMIT | FI_RECV); }),
        kWhat);
  check(gated([&] { return fi_enable(get()); }), kWhat);
}

void Endpoint::accept() {
  unanswered_ = false;
  check(gated([&] { return fi_accept(get(), nullptr, 0); }), "");
}

void Endpoint::record_addresses() {
  std::size_t size = sizeof local_;
  gated([&] { return fi_getname(&get()->fid, local_.get(), &size); });
  size = sizeof remote_;
  gated([&] { return fi_getpeer(get(), remote_.get(), &size); });
  zap_tp_names(link_, local_.get(), remote_.get());
}

void Endpoint::set_abortive_close(bool on) noexcept {
  if (!socket_) {
    socket_ = find_connection(local_, remote_);
  }
  if (*socket_ >= 0) {
    stream::set_abortive_close(*socket_, on);
  }
}

void Endpoint::shut_down() {
  // A request is freed by its answer, and providers differ on whether it may still be rejected.
  if (std::exchange(unanswered_, false)) {
    gated([&] { return fi_accept(get(), nullptr, 0); });
  }
  if (endpoint_ && !std::exchange(shut_down_, true)) {
    gated([&] { return fi_shutdown(get(), 0); });
  }
}

void Endpoint::close() {
  shut_down();
  endpoint_.reset();
}

}  // namespace libzap::fabric
