#include "transports/fabric/listener.hpp"

#include <rdma/fi_cm.h>

#include "support/fd.hpp"
#include "transports/fabric/fabric_pipe.hpp"
#include "transports/stream/connection.hpp"

namespace libzap::fabric {

Listener::Listener(zap_link_t link, const SocketAddress& address)
    : LinkHandler(link),
      info_(find_provider(link, address, true)),
      fabric_(open_fabric(*info_)),
      events_(std::make_unique<EventQueue>(link, fabric_)),
      endpoint_(make<fid_pep>("", [&](auto** out) {
        return fi_passive_ep(fabric_.get(), info_.get(), out, nullptr);
      })) {
  check(fi_pep_bind(endpoint_.get(), &events_->get()->fid, 0), "");
  check(fi_listen(endpoint_.get()), "");
  SocketAddress local;
  std::size_t size = sizeof local;
  check(fi_getname(&endpoint_->fid, local.get(), &size), "cannot learn the port");
  zap_tp_names(link, local.get(), nullptr);
}

unsigned Listener::progress(int /*fd*/, unsigned /*events*/) {
  constexpr int kPeersPerTurn = 64;
  constexpr unsigned kMostIdleWakes = 64;
  watch(link(), events_->fd(), ZAP_TP_READABLE);
  bool armed = false;
  for (int count = 0; count < kPeersPerTurn && !armed; ++count) {
    const auto event = events_->next();
    armed = !event && events_->arm();
    if (event && event->request) {
      idle_wakes_ = 0;
      take_peer(*event->request);
    }
  }
  if (++idle_wakes_ > kMostIdleWakes) {
    rest();
  } else if (!armed) {
    zap_tp_timer(link(), 0);
  }
  return 0;
}

// A provider that is out of descriptors, or that never clears its signal, wakes it without end.
void Listener::rest() {
  constexpr unsigned kRestMs = 50;
  const bool starved = !Fd(dup(events_->fd()));
  if (std::exchange(starved_, starved) != starved && starved) {
    log(ZAP_LOG_WARN, "cannot take a new peer: {}", describe_errno(EMFILE));
  }
  idle_wakes_ = 0;
  watch(link(), events_->fd(), 0);
  zap_tp_timer(link(), kRestMs);
}

void Listener::take_peer(fi_info& request) {
  admit_peer(link(), [&](zap_link_t peer) {
    zap_tp_names(peer, static_cast<sockaddr*>(request.src_addr),
                 static_cast<sockaddr*>(request.dest_addr));
    auto pipe = std::make_unique<FabricPipe>(peer, fabric_, request);
    pipe->start(request, false);
    return std::make_unique<stream::Connection>(peer, std::move(pipe));
  });
  if (request.handle != nullptr) {
    fi_reject(endpoint_.get(), request.handle, nullptr, 0);
  }
}

void Listener::stop() {
  endpoint_.reset();
  events_.reset();
  fabric_.reset();
}

}  // namespace libzap::fabric
