#pragma once

#include <array>
#include <optional>

#include "support/bytes.hpp"
#include "transports/rdma/verbs.hpp"

namespace libzap::rdma {

// A copy of an event of the connection manager, which has already been acknowledged. Making one
// cannot fail, or a request would be lost.
struct CmEvent {
  [[nodiscard]] Bytes data() const { return Bytes(room).first(length); }

  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;  // for a request, a new one that the caller must destroy
  const rdma_cm_id* listener;
  std::uint8_t responder_resources;
  std::uint8_t initiator_depth;
  std::size_t length;
  std::array<unsigned char, UINT8_MAX> room{};
};

// An event channel of the connection manager. Each Connection and Listener owns one, so that its
// events come to its own thread, and uses it under the link's lock.
class CmChannel {
 public:
  CmChannel();

  [[nodiscard]] int fd() const { return channel_->fd; }
  CmId new_id();
  void adopt(rdma_cm_id* id);

  // Returns the next event, if there is one. It does not block.
  std::optional<CmEvent> next_event();

 private:
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

// Returns the name of the device that `id` is bound to, or "".
std::string device_of(const rdma_cm_id* id);

// Makes librdmacm close the devices that have been removed. It keeps each device open until it
// lists them again, and a Soft-RoCE device cannot be deleted while it is open.
void release_removed_devices();

// Sets the type of service, which must happen before `id` resolves a route or listens. Throws
// Failure.
void set_tos(rdma_cm_id* id, std::optional<std::uint8_t> tos);

}  // namespace libzap::rdma
