#include "transports/rdma/queue_pair.hpp"

#include <unistd.h>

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

// The manual promises an errno value, but some providers return -1 and set errno.
int error_of_post(int result) { return result == -1 ? errno : std::abs(result); }

}  // namespace

QueuePair::QueuePair(Domain& domain, std::uint8_t port, unsigned wanted_depth)
    : device_(domain.device()),
      send_depth_(std::min(wanted_depth, deepest_queue(device_.limits()))),
      window_(std::clamp(send_depth_, kSpareReceives, kMostReceives) - kSpareReceives),
      longest_transfer_(
          std::clamp<std::size_t>(device_.port(port).max_msg_sz, kMessageSize, kLongestPiece)) {
  if (window_ < kImpliedCredits) {
    throw Failure(ZAP_ERR_RESOURCE, "the queues of {} hold {} requests, and zap needs {}",
                  device_.name(), send_depth_, kImpliedCredits + kSpareReceives);
  }
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  const std::size_t size = (2 * window_ + kSpareReceives) * kMessageSize + send_depth_ * kWord;
  const MutableBytes all = memory_.reserve(size + kWord);
  region_ = domain.register_buffers(all.first(size));
  if (device_.is_iwarp()) {
    store(all, size, std::uint64_t{0});
    probe_word_ = domain.register_buffers(
        all.subspan(size, kWord), unsigned{IBV_ACCESS_REMOTE_READ} | IBV_ACCESS_REMOTE_WRITE);
  }
  create(domain);
}

// A fault that is left on record would be taken for that of the next queue at the same address.
QueuePair::~QueuePair() {
  const void* pair = qp_.get();
  const void* completions = cq_.get();
  qp_.reset();
  cq_.reset();
  attempt([&] { device_.take_fault(pair, completions); }, zap_tp_error);
}

// A removed adapter's completion queue cannot be destroyed, and then neither can its channel.
void QueuePair::close_channel(ibv_comp_channel* channel) {
  if (ibv_destroy_comp_channel(channel) == EBUSY) {
    ::close(channel->fd);
  }
}

MutableBytes QueuePair::atomic_result(std::uint64_t serial) const {
  constexpr std::size_t kSize = sizeof(std::uint64_t);
  return {
      memory_.data() + (2 * window_ + kSpareReceives) * kMessageSize + serial % send_depth_ * kSize,
      kSize};
}

void QueuePair::create(Domain& domain) {
  channel_.reset(ibv_create_comp_channel(device_.context()));
  if (!channel_) {
    throw device_.failure("cannot create a completion channel");
  }
  make_nonblocking(fd());
  const unsigned receives = window_ + kSpareReceives;
  cq_.reset(ibv_create_cq(device_.context(), static_cast<int>(send_depth_ + receives), nullptr,
                          channel_.get(), 0));
  if (!cq_) {
    throw device_.failure("cannot create a completion queue");
  }
  // No query tells how much a device takes inline, so this asks for less until it agrees.
  for (unsigned inline_size = kWantedInline; !qp_; inline_size /= 2) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = cq_.get();
    wanted.cap = {send_depth_, receives, 1, 1, inline_size};
    wanted.qp_type = IBV_QPT_RC;
    qp_.reset(ibv_create_qp(domain.pd(), &wanted));
    if (!qp_ && inline_size == 0) {
      throw device_.failure("cannot create a queue pair");
    }
    longest_inline_ = std::min(wanted.cap.max_inline_data, kWantedInline);
  }
}

void QueuePair::move_to_error_state() const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(get(), &attributes, IBV_QP_STATE);
}

void QueuePair::post_all_receives() {
  std::array<std::uint64_t, kMostReceives> ids{};
  std::iota(ids.begin(), ids.end(), kReceiveBit);
  post_receives(std::span(ids).first(window_ + kSpareReceives));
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
  const int error =
      chain == nullptr || ended_ ? 0 : error_of_post(ibv_post_recv(get(), chain, &refused));
  if (error != 0 && !has_ended(error)) {
    throw device_.failure("cannot post a receive", error);
  }
  ended_ = ended_ || error != 0;
}

// Returns whether a post failed because the connection has ended. Most providers take a request for
// a connection that has ended, and flush it. Some refuse it.
bool QueuePair::has_ended(int error_of_post) const {
  ibv_qp_attr now{};
  ibv_qp_init_attr as_made{};
  return error_of_post == ENOTCONN || (ibv_query_qp(get(), &now, IBV_QP_STATE, &as_made) == 0 &&
                                       now.qp_state > IBV_QPS_RTS && now.qp_state <= IBV_QPS_ERR);
}

void QueuePair::post_sends(ibv_send_wr* chain) {
  ibv_send_wr* refused = nullptr;
  const int error = ended_ ? 0 : error_of_post(ibv_post_send(get(), chain, &refused));
  if (error != 0 && !has_ended(error)) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "{} refused a work request: {}", device_.name(),
                  describe_errno(error));
  }
  ended_ = ended_ || error != 0;
}

std::span<ibv_wc> QueuePair::poll(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(cq_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the completion queue on {} has failed", device_.name());
  }
  return room.first(static_cast<std::size_t>(count));
}

void QueuePair::arm() {
  if (!std::exchange(armed_, true)) {
    if (const int error = ibv_req_notify_cq(cq_.get(), 0); error != 0) {
      throw device_.failure("cannot arm the completion queue", error);
    }
  }
}

void QueuePair::take_cq_event() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
    ibv_ack_cq_events(cq, 1);
    armed_ = false;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw Failure(ZAP_ERR_TRANSPORT, "the device {} was removed", device_.name());
  }
}

}  // namespace libzap::rdma
