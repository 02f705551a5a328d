#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transports/plugin.hpp"
#include "transports/stream/bypass.hpp"
#include "transports/stream/input.hpp"
#include "transports/stream/output.hpp"

namespace libzap::stream {

// The stream protocol, over any pipe. Reads and writes are requests that the map's owner serves.
class Connection : public LinkHandler {
 public:
  // The passive side, until it is told to connect().
  Connection(zap_link_t link, std::unique_ptr<Pipe> pipe);
  void connect(Bytes data);

  // Throws Failure with `status` for handshake data that no frame can hold.
  static void check_greeting(Bytes data, zap_err_t status);

  void answer(bool accept, Bytes data) override;
  void admit(zap_op& op) override {
    if (admission_) {
      admission_(op);
    }
  }
  unsigned transmit(zap_op* ops) override;
  unsigned progress(int fd, unsigned events) override;
  void arm() override { pipe_->arm(); }
  void* attach(std::uint64_t key, std::uint64_t length) override {
    return bypass_ == nullptr ? nullptr : bypass_->attach(key, length);
  }
  void close() override;
  void stop() override;

 private:
  enum class Stage : std::uint8_t { kAwaitRequest, kUndecided, kAwaitAck, kAwaitAnswer, kOpen };
  enum class Stall : std::uint8_t { kNone, kForCallbacks, kForReplies };

  // A longer transfer is several requests, so that other frames get a turn.
  static constexpr std::size_t kLongestPiece = 8 * kMiB;

  // Between two of our peers the window is reached before the backlog, so neither ever stops
  // reading, and they cannot deadlock. LDMS has no window, but never stops reading.
  static constexpr std::size_t kRequestWindow = 4096;
  static constexpr std::size_t kReplyBacklog = 2 * kRequestWindow;

  // connection.cpp
  void greet(FrameType type, Bytes data, std::uint32_t features);
  [[gnu::noinline]] void on_greeting(Bytes body);
  [[gnu::noinline]] void on_end_of_stream();
  [[gnu::noinline]] void finish_closing();
  unsigned conclude();
  void set_abortive_close(bool on);

  // connection_send.cpp
  void pump();
  bool fill();
  bool add_next_op();
  bool bypass_next_ops();
  void add_message(zap_op& op);
  void add_request(zap_op& op);
  void reply(const Frame& request);
  void add_reply(const Frame& request);
  void write_once();
  [[nodiscard]] std::size_t replies_waiting() const { return replies_.size() - replies_sent_; }

  // connection_receive.cpp
  void receive();
  void parse();
  bool must_stall(const Frame& frame);
  void begin_frame();
  void check_response();
  unsigned char* destination(Pin& pin);
  void end_frame();
  void serve_atomic();
  void end_message();
  void end_response();
  [[nodiscard]] bool serving() const;

  std::unique_ptr<Pipe> pipe_;
  Bypass* const bypass_ = pipe_->bypass();
  const std::function<void(const zap_op&)> admission_ = pipe_->admission();
  Stage stage_ = Stage::kAwaitRequest;
  std::uint32_t features_ = 0;
  std::vector<unsigned char> greeting_;  // until it has been written
  unsigned outcome_ = 0;                 // of the current call
  bool closing_ = false;
  unsigned close_poll_ms_ = 0;
  std::size_t undelivered_ = Pipe::kStillHere;  // as last seen, once all has been written

  Output output_;
  bool blocked_ = false;    // the last write was cut short
  bool peer_gone_ = false;  // a write has failed, but what the peer sent can still be read
  bool ops_first_ = false;  // whose turn it is when a batch cannot hold everything
  OpChain queued_;
  OpChain unwritten_;        // messages in the batch
  OpChain unanswered_;       // reads and writes
  zap_op* split_ = nullptr;  // the last of those, if it has more pieces to ask for
  std::size_t split_at_ = 0;
  std::uint64_t own_end_ = 0;  // where the last frame of an operation ends in the output
  std::size_t open_requests_ = 0;
  std::size_t open_writes_ = 0;  // those of them that change the peer's memory
  bool abortive_close_ = false;
  std::size_t most_requests_;
  std::uint32_t last_xid_ = 0;
  std::vector<Frame> replies_;  // requests whose responses wait for room
  std::size_t replies_sent_ = 0;

  Input input_;
  Stall stall_ = Stall::kNone;
  bool notified_ = false;  // since the callbacks last ran
  bool in_frame_ = false;
  Frame frame_;
  std::size_t wanted_ = 0;  // how much of its body is kept
  std::size_t got_ = 0;
  unsigned char* message_ = nullptr;
  std::uint32_t last_answered_xid_ = 0;
  std::size_t answered_ = 0;  // of the oldest unanswered operation
  zap_err_t answer_status_ = ZAP_ERR_OK;
};

// LDMS takes an xid of 0 for none.
constexpr std::uint32_t xid_after(std::uint32_t xid) { return xid == UINT32_MAX ? 1 : xid + 1; }

// The position in the output at which an operation's last frame ends.
inline std::uint64_t& end_position(zap_op& op) { return op.scratch[0]; }

}  // namespace libzap::stream
