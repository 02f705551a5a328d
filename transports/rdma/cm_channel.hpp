#pragma once

#include <optional>
#include <vector>

#include "transports/rdma/verbs.hpp"

namespace libzap::rdma {

// A copy of an event of the connection manager, which has already been acknowledged.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;  // new, and the taker's, for a request
  std::vector<unsigned char> data;
  std::uint8_t responder_resources;
  std::uint8_t initiator_depth;
};

// Each link has its own, so that its events come to its own thread.
class CmChannel {
 public:
  CmChannel();

  [[nodiscard]] int fd() const { return channel_->fd; }
  CmId new_id();
  void adopt(rdma_cm_id* id);

  // Does not block.
  std::optional<CmEvent> next_event();

 private:
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

}  // namespace libzap::rdma
