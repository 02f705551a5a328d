#include "transports/rdma/listener.hpp"

#include "transports/rdma/connection.hpp"
#include "transports/rdma/devices.hpp"

namespace libzap::rdma {

Listener::Listener(zap_link_t link, SocketAddress address) : LinkHandler(link) {
  constexpr int kBacklog = 1024;
  require_active_device();
  id_ = channel_.emplace().new_id();
  if (int only = 0; address.family() == AF_INET6) {
    rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only);
  }
  if (rdma_bind_addr(id_.get(), address.get()) != 0 || rdma_listen(id_.get(), kBacklog) != 0) {
    throw system_failure("");
  }
  zap_tp_names(link, rdma_get_local_addr(id_.get()), nullptr);
  watch(link, channel_->fd(), ZAP_TP_READABLE);
}

unsigned Listener::progress(int /*fd*/, unsigned /*events*/) {
  const auto event = channel_->next_event();
  if (event && event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    on_request(*event);
  } else if (event && event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    throw Failure(ZAP_ERR_TRANSPORT, "its device was removed");
  }
  return 0;
}

void Listener::on_request(const CmEvent& event) {
  CmId id(event.id);
  if (const auto request = decode_request(event.data)) {
    admit_peer(link(), [&](zap_link_t peer) {
      return std::make_unique<Connection>(peer, id, event, *request);
    });
  } else {
    log(ZAP_LOG_WARN, "refused {}, which does not speak zap 1.3",
        SocketAddress::of(rdma_get_peer_addr(id.get())).text());
  }
  if (id) {
    rdma_reject(id.get(), nullptr, 0);
  }
}

void Listener::stop() {
  id_.reset();
  channel_.reset();
}

}  // namespace libzap::rdma
