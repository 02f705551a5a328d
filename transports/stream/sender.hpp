#pragma once

#include <vector>

#include "transports/plugin.hpp"
#include "transports/stream/bypass.hpp"
#include "transports/stream/output.hpp"
#include "transports/stream/outstanding_requests.hpp"

namespace libzap::stream {

// Turns this side's operations, and its replies to the peer's requests, into frames in the pipe.
// A Connection owns it, and uses it under the link's lock.
class Sender : Immovable {
 public:
  // `bypass` is the pipe's, and may be null.
  Sender(zap_link_t link, Pipe& pipe, Bypass* bypass, OutstandingRequests& requests)
      : link_(link), pipe_(pipe), bypass_(bypass), requests_(requests) {}

  // These add the frames of the handshake to the output.
  void add_greeting(FrameType type, Bytes data, std::uint32_t features);
  void add_acknowledgement() { output_.add({.type = FrameType::kAcknowledged, .xid = 1}); }

  void set_features(std::uint32_t features) { features_ = features; }

  void enqueue(zap_op* ops) { queued_.push_all(ops); }

  // Queues the response to `request`. A write or an atomic has already been served, and carries its
  // outcome. A read is checked when its turn comes.
  void reply(const Frame& request);

  // Writes batches until nothing is left, the pipe is full, or other connections are due a turn.
  void send_pending();

  // Sets the pipe's abortive close, which the sender turns on with each write request. A write that
  // has failed, or whose process was killed, could otherwise arrive when a lost link returns, and
  // undo a newer one.
  void set_abortive_close(bool on);
  [[nodiscard]] bool abortive_close() const { return abortive_close_; }

  // Returns whether a message or a reply has followed the last write request. An abortive close
  // could lose it.
  [[nodiscard]] bool must_deliver() const { return must_deliver_; }

  // Returns whether the last write to the pipe was cut short.
  [[nodiscard]] bool blocked() const { return blocked_; }

  // Returns whether a write to the pipe has failed. What the peer sent can still be read.
  [[nodiscard]] bool peer_gone() const { return peer_gone_; }

  // Returns whether an operation, or a piece of one, has yet to become a frame.
  [[nodiscard]] bool has_queued_ops() const { return !queued_.empty() || split_ != nullptr; }

  [[nodiscard]] bool has_unwritten_bytes() const { return !output_.empty(); }
  [[nodiscard]] std::uint64_t bytes_written() const { return output_.written(); }
  [[nodiscard]] bool reply_backlog_full() const { return replies_waiting() >= kReplyBacklog; }

  // Returns whether every operation has been written to the pipe, or completed by the bypass.
  [[nodiscard]] bool drained() const;

  // Returns the bits for progress() that have gathered since the last call.
  unsigned take_outcome() { return std::exchange(outcome_, 0); }

  // Frees the buffers, and drops every reference to a map. Nothing can be sent afterwards.
  void stop();

 private:
  bool fill();
  bool add_next_op();
  bool bypass_next_ops();
  void add_message(zap_op& op);
  void add_request(zap_op& op);
  void add_reply(const Frame& request);
  void write_once();
  [[nodiscard]] std::size_t replies_waiting() const { return replies_.size() - replies_sent_; }

  zap_link_t link_;
  Pipe& pipe_;
  Bypass* const bypass_;
  OutstandingRequests& requests_;
  std::uint32_t features_ = 0;
  unsigned outcome_ = 0;

  std::vector<unsigned char> greeting_;  // kept until it has been written
  Output output_;
  bool blocked_ = false;
  bool peer_gone_ = false;
  bool abortive_close_ = false;
  bool must_deliver_ = false;
  bool ops_first_ = false;  // operations and replies take turns when a batch cannot hold them all

  OpChain queued_;
  OpChain unwritten_;        // the messages in the batch
  zap_op* split_ = nullptr;  // the operation that has more pieces to request, if any
  std::size_t split_at_ = 0;
  std::uint64_t own_end_ = 0;  // where the last frame of an operation ends in the output

  std::vector<Frame> replies_;  // requests whose responses wait for room
  std::size_t replies_sent_ = 0;
};

}  // namespace libzap::stream
