#pragma once

#include <rdma/fi_endpoint.h>

#include <chrono>

#include "transports/fabric/queues.hpp"

namespace libzap::fabric {

// A passive endpoint. It accepts every peer, whose request then comes in the stream.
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
  void look_for_idlers(bool woken_by_peer);
  void rest();
  void turn_away_waiting();

  Info info_;
  Fabric fabric_;
  std::unique_ptr<EventQueue> events_;
  Fid<fid_pep> endpoint_;
  SocketAddress local_;
  std::optional<Clock::time_point> next_look_;
  unsigned idle_wakes_ = 0;
  bool starved_ = false;
};

}  // namespace libzap::fabric
