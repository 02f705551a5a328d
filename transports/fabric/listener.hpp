#pragma once

#include <rdma/fi_endpoint.h>

#include <chrono>

#include "transports/fabric/queues.hpp"

namespace libzap::fabric {

// Listens on a passive endpoint. It accepts every peer, whose request then comes in the stream. The
// listener's link owns it, and calls it under the link's lock.
class Listener : public ListenerHandler {
 public:
  Listener(zap_link_t link, const SocketAddress& address);

  void take_peers(unsigned events) override;
  void stop() override;

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_on_sockets() const {
    return std::string_view(info_->fabric_attr->prov_name) == "tcp";
  }

  void take_peer(fi_info& request);
  void scan_for_stalled_handshakes(bool woken_by_peer);
  void pause_accepting();
  void reject_pending_requests();

  Info info_;
  Fabric fabric_;
  std::unique_ptr<EventQueue> events_;
  Fid<fid_pep> endpoint_;
  SocketAddress local_;
  std::optional<Clock::time_point> next_scan_;
  unsigned idle_wakes_ = 0;
  bool out_of_descriptors_ = false;
};

}  // namespace libzap::fabric
