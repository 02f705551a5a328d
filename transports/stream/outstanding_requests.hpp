#pragma once

#include "transports/plugin.hpp"
#include "transports/stream/frame.hpp"

namespace libzap::stream {

// A longer transfer is split into several requests, so that other frames get a turn.
constexpr std::size_t kLongestPiece = 8 * kMiB;

// Between two libzap peers the window fills before the backlog does, so neither ever stops reading,
// and they cannot deadlock. LDMS has no window, but never stops reading.
constexpr std::size_t kRequestWindow = 4096;
constexpr std::size_t kReplyBacklog = 2 * kRequestWindow;

// Returns the xid that follows `xid`. It skips 0, which LDMS takes for none.
constexpr std::uint32_t xid_after(std::uint32_t xid) { return xid == UINT32_MAX ? 1 : xid + 1; }

// Returns the position in the output at which an operation's last frame ends.
inline std::uint64_t& end_position(zap_op& op) { return op.scratch[0]; }

// The requests that this side has sent and the peer has not yet answered, and their operations.
// The Sender adds requests, and the Receiver brings the responses, which come in the same order.
// A Connection owns this object, and uses it under the link's lock.
class OutstandingRequests : Immovable {
 public:
  explicit OutstandingRequests(zap_link_t link)
      : link_(link), window_(queue_depth(link, kRequestWindow)) {}

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] bool has_room() const { return count_ < window_; }

  // Returns whether any request changes the peer's memory, as a write or an atomic does.
  [[nodiscard]] bool has_writes() const { return write_count_ > 0; }

  [[nodiscard]] std::uint32_t next_xid() const { return xid_after(last_xid_); }

  // Records a request with next_xid(), for the piece of `op` that starts at `offset`.
  void add(zap_op& op, std::size_t offset);

  // Throws Failure unless `response` answers the oldest request. `written` is how many bytes this
  // side has written to the pipe.
  void check_response(const Frame& response, std::uint64_t written) const;

  // These give the operation that the next response belongs to, and the offset of its piece.
  [[nodiscard]] const zap_op& oldest() const { return *unanswered_.front(); }
  [[nodiscard]] std::size_t oldest_offset() const { return answered_; }

  // Removes the oldest request, and completes its operation if that was the last piece.
  void on_response(const Frame& response);

 private:
  zap_link_t link_;
  std::size_t window_;
  std::size_t count_ = 0;
  std::size_t write_count_ = 0;
  std::uint32_t last_xid_ = 0;
  std::uint32_t last_answered_xid_ = 0;
  OpChain unanswered_;
  std::size_t answered_ = 0;              // bytes of the oldest operation
  zap_err_t answer_status_ = ZAP_ERR_OK;  // the first error among the oldest operation's pieces
};

}  // namespace libzap::stream
