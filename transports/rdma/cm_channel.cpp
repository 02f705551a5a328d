#include "transports/rdma/cm_channel.hpp"

#include "support/bytes.hpp"

namespace libzap::rdma {

CmChannel::CmChannel() : channel_(rdma_create_event_channel()) {
  if (!channel_ && (errno == ENODEV || errno == ENOENT)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "the RDMA connection manager is missing; load it with modprobe rdma_ucm");
  }
  if (!channel_) {
    throw system_failure("cannot open the RDMA connection manager");
  }
  make_nonblocking(fd());
}

CmId CmChannel::new_id() {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
    throw system_failure("cannot create an RDMA identifier");
  }
  return CmId(id);
}

void CmChannel::adopt(rdma_cm_id* id) {
  if (rdma_migrate_id(id, channel_.get()) != 0) {
    throw system_failure("cannot take over an RDMA request");
  }
}

std::optional<CmEvent> CmChannel::next_event() {
  rdma_cm_event* raw = nullptr;
  if (rdma_get_cm_event(channel_.get(), &raw) != 0) {
    if (errno == EAGAIN || errno == EINTR) {
      return std::nullopt;
    }
    throw system_failure("cannot read the RDMA connection manager");
  }
  const Owned<rdma_cm_event, rdma_ack_cm_event> event(raw);
  const rdma_conn_param& peer = event->param.conn;
  const Bytes data =
      bytes_at(peer.private_data, peer.private_data == nullptr ? 0 : peer.private_data_len);
  CmEvent copy{
      event->event,         event->status, event->id, event->listen_id, peer.responder_resources,
      peer.initiator_depth, data.size()};
  copy_to(copy.room.data(), data);
  return copy;
}

std::string device_of(const rdma_cm_id* id) {
  return id->verbs == nullptr ? "" : ibv_get_device_name(id->verbs->device);
}

void release_removed_devices() {
  const Owned<ibv_context*, rdma_free_devices> list(rdma_get_devices(nullptr));
}

void set_tos(rdma_cm_id* id, std::optional<std::uint8_t> tos) {
  if (tos && rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*tos, sizeof *tos) != 0) {
    throw system_failure("cannot set the traffic class");
  }
}

}  // namespace libzap::rdma
