#include "transports/rdma/queue_pair.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace libzap::rdma {
namespace {

constexpr unsigned kMostReceives = kLargestWindow + QueuePair::kSpareReceives;
constexpr unsigned kWantedInline = 220;
// A long transfer must show progress within the peer's deadline.
constexpr std::size_t kLongestPiece = 64 * kMiB;

// The two queues share the completion queue, so each may have half of it.
unsigned deepest_queue(const ibv_device_attr& limits) {
  return static_cast<unsigned>(std::max(std::min(limits.max_qp_wr, limits.max_cqe / 2), 0));
}

}  // namespace

QueuePair::QueuePair(rdma_cm_id* id, Domain& domain)
    : send_depth_(std::min(kDeepestSendQueue, deepest_queue(domain.limits()))),
      window_(std::clamp(send_depth_, kSpareReceives, kMostReceives) - kSpareReceives) {
  if (window_ < kImpliedCredits) {
    throw Failure(ZAP_ERR_RESOURCE, "the queues of {} hold {} requests, and zap needs {}",
                  ibv_get_device_name(id->verbs->device), send_depth_,
                  kImpliedCredits + kSpareReceives);
  }
  ibv_port_attr port{};
  if (const int error = ibv_query_port(id->verbs, id->port_num, &port); error != 0) {
    throw device_failure("cannot read the port's limits", id->verbs, error);
  }
  longest_transfer_ = std::clamp<std::size_t>(port.max_msg_sz, kMessageSize, kLongestPiece);

  region_ = domain.register_buffers(memory_.reserve((2 * window_ + kSpareReceives) * kMessageSize));
  create(id, domain);

  std::array<std::uint64_t, kMostReceives> ids{};
  std::iota(ids.begin(), ids.end(), kReceiveBit);
  post_receives(std::span(ids).first(window_ + kSpareReceives));
}

void QueuePair::create(rdma_cm_id* id, Domain& domain) {
  channel_.reset(ibv_create_comp_channel(id->verbs));
  if (!channel_) {
    throw device_failure("cannot create a completion channel", id->verbs);
  }
  make_nonblocking(fd());
  const unsigned receives = window_ + kSpareReceives;
  cq_.reset(ibv_create_cq(id->verbs, static_cast<int>(send_depth_ + receives), nullptr,
                          channel_.get(), 0));
  if (!cq_) {
    throw device_failure("cannot create a completion queue", id->verbs);
  }
  // No query tells how much a device takes inline, so this asks for less until it agrees.
  for (unsigned inline_size = kWantedInline; !qp_; inline_size /= 2) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = cq_.get();
    wanted.cap = {send_depth_, receives, 1, 1, inline_size};
    wanted.qp_type = IBV_QPT_RC;
    if (rdma_create_qp(id, domain.pd(), &wanted) == 0) {
      qp_.reset(id);
      longest_inline_ = std::min(wanted.cap.max_inline_data, kWantedInline);
    } else if (inline_size == 0) {
      throw device_failure("cannot create a queue pair", id->verbs);
    }
  }
}

MutableBytes QueuePair::buffer(std::size_t index) const {
  return {memory_.data() + index * kMessageSize, kMessageSize};
}

Bytes QueuePair::received(const ibv_wc& completion) const {
  return buffer(completion.wr_id & ~kReceiveBit)
      .first(std::min<std::size_t>(completion.byte_len, kMessageSize));
}

MutableBytes QueuePair::send_buffer(std::uint64_t serial) const {
  return buffer(window_ + kSpareReceives + serial % window_);
}

void QueuePair::post_receives(std::span<const std::uint64_t> ids) {
  std::array<ibv_sge, kMostReceives> parts;
  std::array<ibv_recv_wr, kMostReceives> requests;
  ibv_recv_wr* chain = nullptr;
  for (std::size_t index = ids.size(); index-- > 0;) {
    parts[index] = {address_of(buffer(ids[index] & ~kReceiveBit).data()), kMessageSize,
                    buffer_key()};
    requests[index] = {ids[index], chain, &parts[index], 1};
    chain = &requests[index];
  }
  ibv_recv_wr* refused = nullptr;
  if (const int error = chain == nullptr ? 0 : ibv_post_recv(get(), chain, &refused); error != 0) {
    throw device_failure("cannot post a receive", qp_->verbs, std::abs(error));
  }
}

void QueuePair::post_sends(ibv_send_wr* chain) {
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(get(), chain, &refused); error != 0) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "{} refused a work request: {}",
                  ibv_get_device_name(qp_->verbs->device),
                  describe_errno(error == -1 ? errno : std::abs(error)));
  }
}

std::span<ibv_wc> QueuePair::poll(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(cq_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the completion queue on {} has failed",
                  ibv_get_device_name(qp_->verbs->device));
  }
  return room.first(static_cast<std::size_t>(count));
}

void QueuePair::arm() {
  if (!std::exchange(armed_, true)) {
    if (const int error = ibv_req_notify_cq(cq_.get(), 0); error != 0) {
      throw device_failure("cannot arm the completion queue", qp_->verbs, error);
    }
  }
}

void QueuePair::take_signal() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
    ibv_ack_cq_events(cq, 1);
    armed_ = false;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw Failure(ZAP_ERR_TRANSPORT, "the device {} was removed",
                  ibv_get_device_name(qp_->verbs->device));
  }
}

}  // namespace libzap::rdma
