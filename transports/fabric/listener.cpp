#include "transports/fabric/listener.hpp"

#include <rdma/fi_cm.h>

#include "support/fd.hpp"
#include "transports/fabric/fabric_pipe.hpp"
#include "transports/fabric/provider_sockets.hpp"
#include "transports/stream/connection.hpp"

namespace libzap::fabric {

Listener::Listener(zap_link_t link, const SocketAddress& address)
    : ListenerHandler(link),
      info_(find_provider(link, address, true)),
      fabric_(open_fabric(*info_)),
      events_(std::make_unique<EventQueue>(link, fabric_)),
      endpoint_(make<fid_pep>("", [&](auto** out) {
        return fi_passive_ep(fabric_.get(), info_.get(), out, nullptr);
      })) {
  check(gated([&] { return fi_pep_bind(endpoint_.get(), &events_->get()->fid, 0); }), "");
  check(gated([&] { return fi_listen(endpoint_.get()); }), "");
  std::size_t size = sizeof local_;
  check(gated([&] { return fi_getname(&endpoint_->fid, local_.get(), &size); }),
        "cannot learn the port");
  zap_tp_names(link, local_.get(), nullptr);
}

void Listener::take_peers(unsigned events) {
  constexpr int kPeersPerTurn = 64;
  constexpr unsigned kMostIdleWakes = 64;
  watch(link(), events_->fd(), ZAP_TP_READABLE);
  if (is_on_sockets()) {
    scan_for_stalled_handshakes((events & ZAP_TP_READABLE) != 0 || out_of_descriptors_);
  }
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
    pause_accepting();
  } else if (!armed) {
    zap_tp_timer(link(), 0);
  }
}

// Drops the sockets whose handshake has timed out. A scan costs a system call for each descriptor,
// so there are only four in each handshake timeout.
void Listener::scan_for_stalled_handshakes(bool woken_by_peer) {
  const std::chrono::milliseconds timeout(zap_tp_handshake_timeout_ms(link()));
  const auto period = timeout / 4 + std::chrono::milliseconds(1);
  const Clock::time_point now = Clock::now();
  if (next_scan_ && *next_scan_ <= now) {
    woken_by_peer = drop_stalled_handshakes(local_, timeout) || woken_by_peer;
    next_scan_.reset();
  }
  if (!next_scan_ && woken_by_peer) {
    next_scan_ = now + period;
  }
  if (next_scan_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*next_scan_ - now);
    zap_tp_timer(link(), static_cast<unsigned>(left.count()));
  }
}

// Stops watching the event queue for a while. A provider that is out of descriptors, or that never
// clears its signal, would otherwise wake the listener without end.
void Listener::pause_accepting() {
  constexpr unsigned kPauseMs = 50;
  const bool out_of_descriptors = !Fd(dup(events_->fd()));
  if (std::exchange(out_of_descriptors_, out_of_descriptors) != out_of_descriptors &&
      out_of_descriptors) {
    log(ZAP_LOG_WARN, "cannot take a new peer: {}", describe_errno(EMFILE));
  }
  idle_wakes_ = 0;
  watch(link(), events_->fd(), 0);
  zap_tp_timer(link(), kPauseMs);
}

void Listener::take_peer(fi_info& request) {
  add_incoming_peer(link(), [&](zap_link_t peer) {
    zap_tp_names(peer, static_cast<sockaddr*>(request.src_addr),
                 static_cast<sockaddr*>(request.dest_addr));
    auto pipe = std::make_unique<FabricPipe>(peer, fabric_, request);
    pipe->start(request, false);
    return std::make_unique<stream::Connection>(peer, std::move(pipe));
  });
  if (request.handle != nullptr) {
    gated([&] { return fi_reject(endpoint_.get(), request.handle, nullptr, 0); });
  }
}

// Rejects the peers that the provider has not yet reported. It would otherwise forget them, and
// leave their sockets open.
void Listener::reject_pending_requests() {
  std::size_t empty_polls = is_on_sockets() ? drop_all_unanswered(local_) + 1 : 1;
  for (std::size_t most = 2 * empty_polls + SOMAXCONN; empty_polls > 0 && most > 0; --most) {
    const auto event = events_->next();
    empty_polls -= event ? 0U : 1U;
    if (event && event->request) {
      gated([&] { return fi_reject(endpoint_.get(), event->request->handle, nullptr, 0); });
    }
  }
}

void Listener::stop() {
  attempt([&] { reject_pending_requests(); }, zap_tp_error);
  endpoint_.reset();
  events_.reset();
  fabric_.reset();
}

}  // namespace libzap::fabric
