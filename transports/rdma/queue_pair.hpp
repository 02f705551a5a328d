#pragma once

#include <span>

#include "support/buffer.hpp"
#include "transports/rdma/domain.hpp"
#include "transports/rdma/wire.hpp"

namespace libzap::rdma {

// A connection's queue pair, its one completion queue and its message buffers, sized to fit the
// device. A DataPath owns it, and uses it under the link's lock.
class QueuePair : Immovable {
 public:
  // This many receives are posted for credit updates, beyond those that credits cover.
  static constexpr unsigned kSpareReceives = 2;

  // A receive's identifier is its buffer's index with this bit.
  static constexpr std::uint64_t kReceiveBit = std::uint64_t{1} << 63;

  QueuePair(Domain& domain, std::uint8_t port, unsigned wanted_depth);
  ~QueuePair();

  [[nodiscard]] ibv_qp* get() const { return qp_.get(); }
  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] int fd() const { return channel_->fd; }
  [[nodiscard]] unsigned send_depth() const { return send_depth_; }
  [[nodiscard]] unsigned window() const { return window_; }  // in messages, each way
  [[nodiscard]] std::size_t longest_inline() const { return longest_inline_; }
  [[nodiscard]] std::size_t longest_transfer() const { return longest_transfer_; }

  [[nodiscard]] Bytes received(const ibv_wc& completion) const;
  [[nodiscard]] MutableBytes send_buffer(std::uint64_t serial) const;
  // Returns where the result of the request with this serial number lands.
  [[nodiscard]] MutableBytes atomic_result(std::uint64_t serial) const;
  [[nodiscard]] std::uint32_t buffer_key() const { return region_->lkey; }

  // Returns the word that the peer's probes read and this side's land in. It exists only on iWARP,
  // and its value means nothing.
  [[nodiscard]] const ibv_mr& probe_word() const { return *probe_word_; }

  // These post work requests. Once the connection has ended they post nothing, and the connection
  // manager reports the end.
  void post_all_receives();
  void post_receives(std::span<const std::uint64_t> ids);
  void post_sends(ibv_send_wr* chain);
  std::span<ibv_wc> poll(std::span<ibv_wc> room);

  // After arm(), the next completion makes fd() readable until take_cq_event() is called.
  void arm();
  void take_cq_event();

  // Returns the fault that the device has reported for these queues or for itself, if any.
  std::optional<Failure> take_fault() { return device_.take_fault(get(), cq_.get()); }

  // Moves the queue pair to the error state, in which it answers nothing.
  void move_to_error_state() const;

 private:
  [[nodiscard]] MutableBytes buffer(std::size_t index) const;
  static void close_channel(ibv_comp_channel* channel);
  void create(Domain& domain);
  [[nodiscard]] bool has_ended(int error_of_post) const;

  Device& device_;
  unsigned send_depth_;
  unsigned window_;
  std::size_t longest_inline_ = 0;
  std::size_t longest_transfer_ = 0;
  bool armed_ = false;
  bool ended_ = false;

  Buffer memory_;  // the receive buffers, the send buffers, the results of atomics, the probe word
  MemoryRegion region_;
  MemoryRegion probe_word_;
  Owned<ibv_comp_channel, close_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> cq_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
};

constexpr unsigned kLargestWindow = 16;
constexpr unsigned kUsualSendQueue = 128;

}  // namespace libzap::rdma
