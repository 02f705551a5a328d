#pragma once

#include <optional>

#include "support/socket_address.hpp"
#include "transports/plugin.hpp"
#include "transports/rdma/cm_channel.hpp"

namespace libzap::rdma {

class Listener : public LinkHandler {
 public:
  Listener(zap_link_t link, SocketAddress address);

  unsigned progress(int fd, unsigned events) override;
  void stop() override;

 private:
  void on_request(const CmEvent& event);

  std::optional<CmChannel> channel_;
  CmId id_;
};

}  // namespace libzap::rdma
