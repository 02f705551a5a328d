#pragma once

#include <rdma/fi_endpoint.h>

#include "transports/fabric/queues.hpp"

namespace libzap::fabric {

// A passive endpoint. It accepts every peer, whose request then comes in the stream.
class Listener : public LinkHandler {
 public:
  Listener(zap_link_t link, const SocketAddress& address);

  unsigned progress(int fd, unsigned events) override;
  void stop() override;

 private:
  void take_peer(fi_info& request);
  void rest();

  Info info_;
  Fabric fabric_;
  std::unique_ptr<EventQueue> events_;
  Fid<fid_pep> endpoint_;
  unsigned idle_wakes_ = 0;
  bool starved_ = false;
};

}  // namespace libzap::fabric
