// A connection's beginning and end.
#include "transports/stream/connection.hpp"

#include <algorithm>

namespace libzap::stream {

Connection::Connection(zap_link_t link, std::unique_ptr<Pipe> pipe)
    : LinkHandler(link), pipe_(std::move(pipe)), most_requests_(queue_depth(link, kRequestWindow)) {
  pipe_->want(true, false);
}

void Connection::check_greeting(Bytes data, zap_err_t status) {
  if (data.size() > kLongestMessage) {
    throw Failure(status, "{} bytes of handshake data are over the limit of {}", data.size(),
                  kLongestMessage);
  }
}

void Connection::greet(FrameType type, Bytes data, std::uint32_t features) {
  greeting_ = encode_greeting(type, data, features);
  output_.add_framed(greeting_);
}

void Connection::connect(Bytes data) {
  greet(FrameType::kConnect, data, kKnownFeatures);
  stage_ = Stage::kAwaitAnswer;
}

void Connection::answer(bool accept, Bytes data) {
  check_greeting(data, ZAP_ERR_NO_SPACE);
  if (accept) {
    greet(FrameType::kAccepted, data, features_);
    stage_ = Stage::kAwaitAck;
  } else {
    greet(FrameType::kRejected, data, 0);
    pump();  // now, in case the process exits next
  }
}

void Connection::on_greeting(Bytes body) {
  const Bytes data = body.first(frame_.payload);
  const std::uint32_t offered = decode_features(body.subspan(frame_.payload)) & kKnownFeatures;
  switch (frame_.type) {
    case FrameType::kConnect:
      features_ = offered;
      stage_ = Stage::kUndecided;
      notify(link(), ZAP_EVENT_CONNECT_REQUEST, data);
      break;
    case FrameType::kAccepted:
      if (!output_.empty()) {
        throw Failure(ZAP_ERR_TRANSPORT, "the peer accepted a request that it had not yet read");
      }
      features_ = offered;
      stage_ = Stage::kOpen;
      output_.add({.type = FrameType::kAcknowledged, .xid = 1});
      notify(link(), ZAP_EVENT_CONNECTED, data);
      break;
    case FrameType::kAcknowledged:
      stage_ = Stage::kOpen;
      notify(link(), ZAP_EVENT_CONNECTED, {});
      break;
    default:
      notify(link(), ZAP_EVENT_REJECTED, data);
  }
}

[[gnu::flatten]] unsigned Connection::transmit(zap_op* ops) {
  queued_.push_all(ops);
  if (!blocked_) {  // otherwise the pipe says when it has room
    pump();
  }
  return conclude();
}

[[gnu::flatten]] unsigned Connection::progress(int fd, unsigned events) {
  const unsigned ready = pipe_->ready(fd, events);
  if ((events & ZAP_TP_TIMER) == 0) {
    notified_ = false;
    if (stall_ != Stall::kNone) {
      parse();
    } else if ((ready & ZAP_TP_READABLE) != 0) {
      receive();
    }
  }
  // Replies wait for the rest of the buffered requests, so that they leave together.
  if (stall_ != Stall::kForCallbacks && (!blocked_ || (ready & ZAP_TP_WRITABLE) != 0)) {
    pump();
  }
  if (closing_ && events != ZAP_TP_READABLE) {
    finish_closing();
  }
  return conclude();
}

// Ends each call that has moved anything.
unsigned Connection::conclude() {
  const bool backlogged = stall_ == Stall::kForReplies && replies_waiting() >= kReplyBacklog;
  pipe_->want(!backlogged, blocked_);
  if (open_writes_ == 0) {
    set_abortive_close(false);
  }
  const bool more = !backlogged && (stall_ != Stall::kNone || pipe_->buffered());
  return std::exchange(outcome_, 0) | pipe_->take_outcome() | (more ? unsigned{ZAP_TP_MORE} : 0U);
}

// It is on while a write is unanswered. A write that has failed, or whose process was killed, could
// otherwise arrive when a lost link returns, and undo a newer one.
void Connection::set_abortive_close(bool on) {
  if (std::exchange(abortive_close_, on) != on) {
    pipe_->set_abortive_close(on);
  }
}

void Connection::close() {
  closing_ = true;
  finish_closing();
}

// Closing a socket with unread input discards its unsent output, so this waits until the peer's
// host has it all. No descriptor signals that.
void Connection::finish_closing() {
  constexpr unsigned kLongestPollMs = 64;
  if (queued_.empty() && split_ == nullptr && output_.empty() && !peer_gone_ &&
      (bypass_ == nullptr || bypass_->idle())) {
    const std::size_t before = std::exchange(undelivered_, pipe_->finish_output());
    if (undelivered_ == 0) {
      set_abortive_close(false);
      LinkHandler::close();
      return;
    }
    const bool outlives_process = undelivered_ != Pipe::kStillHere && !abortive_close_;
    outcome_ |= outlives_process ? unsigned{ZAP_TP_LINGERING} : 0U;
    outcome_ |= undelivered_ < before ? unsigned{ZAP_TP_ADVANCED} : 0U;
  }
  close_poll_ms_ = std::clamp(2 * close_poll_ms_, 1U, kLongestPollMs);
  zap_tp_timer(link(), close_poll_ms_);
}

void Connection::on_end_of_stream() {
  if (closing_) {
    zap_tp_end(link(), ZAP_ERR_OK, "this side closed it");
  } else if (stage_ == Stage::kAwaitAnswer) {
    zap_tp_end(link(), ZAP_ERR_CONNECT,
               "the peer hung up without an answer; is it a zap server on this transport?");
  } else if (stage_ != Stage::kOpen) {
    zap_tp_end(link(), ZAP_ERR_CONNECT, "the peer hung up during the handshake");
  } else if (in_frame_ || !input_.bytes().empty()) {
    zap_tp_end(link(), ZAP_ERR_NOT_CONNECTED, "the peer hung up in the middle of a frame");
  } else {
    zap_tp_end(link(), ZAP_ERR_OK, "the peer closed it");
  }
}

void Connection::stop() {
  output_ = {};
  input_ = {};
  replies_ = std::vector<Frame>();
  greeting_ = std::vector<unsigned char>();
  Pipe& pipe = *pipe_;
  pipe.retire(std::move(pipe_));
}

}  // namespace libzap::stream
