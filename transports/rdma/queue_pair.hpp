#pragma once

#include <span>

#include "support/buffer.hpp"
#include "transports/rdma/domain.hpp"
#include "transports/rdma/wire.hpp"

namespace libzap::rdma {

// A connection's queue pair, its one completion queue and its message buffers, sized to fit the
// device.
class QueuePair : Immovable {
 public:
  // Beyond those that credits cover, for credit updates.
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
  [[nodiscard]] MutableBytes atomic_result(std::uint64_t serial) const;  // by the request's
  [[nodiscard]] std::uint32_t buffer_key() const { return region_->lkey; }

  // On iWARP: a word that means nothing, which the peer's probes read and ours land in.
  [[nodiscard]] const ibv_mr& probe_word() const { return *probe_word_; }

  // Once its connection has ended they post nothing, and the connection manager tells of the end.
  void post_all_receives();
  void post_receives(std::span<const std::uint64_t> ids);
  void post_sends(ibv_send_wr* chain);
  std::span<ibv_wc> poll(std::span<ibv_wc> room);

  // The next completion makes fd() readable, until the signal is taken.
  void arm();
  void take_cq_event();

  // What the device has reported about it, or about itself.
  std::optional<Failure> take_fault() { return device_.take_fault(get(), cq_.get()); }

  // From now on it answers nothing.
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
