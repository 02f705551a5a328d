#include "transports/stream/connection.hpp"

#include <algorithm>

namespace libzap::stream {

Connection::Connection(zap_link_t link, std::unique_ptr<Pipe> pipe)
    : LinkHandler(link),
      pipe_(std::move(pipe)),
      requests_(link),
      sender_(link, *pipe_, bypass_, requests_),
      receiver_(link, *pipe_, bypass_, requests_, sender_) {
  pipe_->want(true, false);
}

void Connection::check_greeting(Bytes data, zap_err_t status) {
  if (data.size() > kLongestMessage) {
    throw Failure(status, "{} bytes of handshake data are over the limit of {}", data.size(),
                  kLongestMessage);
  }
}

void Connection::connect(Bytes data) {
  sender_.add_greeting(FrameType::kConnect, data, kKnownFeatures);
  stage_ = Stage::kAwaitAnswer;
}

void Connection::answer(bool accept, Bytes data) {
  check_greeting(data, ZAP_ERR_NO_SPACE);
  if (accept) {
    sender_.add_greeting(FrameType::kAccepted, data, features_);
    stage_ = Stage::kAwaitAck;
  } else {
    sender_.add_greeting(FrameType::kRejected, data, 0);
    sender_.send_pending();  // now, in case the process exits next
  }
}

void Connection::set_features(std::uint32_t features) {
  features_ = features;
  sender_.set_features(features);
  receiver_.set_features(features);
}

void Connection::on_greeting() {
  const auto [type, data, trailer] = receiver_.greeting();
  const std::uint32_t offered = decode_features(trailer) & kKnownFeatures;
  switch (type) {
    case FrameType::kConnect:
      set_features(offered);
      stage_ = Stage::kAwaitDecision;
      notify(link(), ZAP_EVENT_CONNECT_REQUEST, data);
      break;
    case FrameType::kAccepted:
      if (sender_.has_unwritten_bytes()) {
        throw Failure(ZAP_ERR_TRANSPORT, "the peer accepted a request that it had not yet read");
      }
      set_features(offered);
      stage_ = Stage::kOpen;
      sender_.add_acknowledgement();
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
  sender_.enqueue(ops);
  if (!sender_.blocked()) {  // otherwise the pipe says when it has room
    sender_.send_pending();
  }
  return finish_call();
}

[[gnu::flatten]] unsigned Connection::progress(int fd, unsigned events) {
  const unsigned ready = pipe_->ready(fd, events);
  if ((events & ZAP_TP_TIMER) == 0) {
    receiver_.on_callbacks_done();
    if (receiver_.stall() != Receiver::Stall::kNone) {
      parse();
    } else if ((ready & ZAP_TP_READABLE) != 0) {
      receive();
    }
  }
  // Replies wait for the rest of the buffered requests, so that they leave together.
  if (receiver_.stall() != Receiver::Stall::kForCallbacks &&
      (!sender_.blocked() || (ready & ZAP_TP_WRITABLE) != 0)) {
    sender_.send_pending();
  }
  if (closing_ && events != ZAP_TP_READABLE) {
    finish_closing();
  }
  return finish_call();
}

void Connection::receive() {
  if (receiver_.read()) {
    parse();
  } else {
    on_end_of_stream();
  }
}

void Connection::parse() {
  while (receiver_.parse(stage_) == Receiver::ParseResult::kGreeting) {
    on_greeting();
  }
}

void Connection::allow_orderly_close() {
  if (!requests_.has_writes()) {
    sender_.set_abortive_close(false);
  }
}

// Ends transmit() and progress(): tells the pipe what to wait for, and returns the call's outcome.
unsigned Connection::finish_call() {
  const bool backlogged =
      receiver_.stall() == Receiver::Stall::kForReplies && sender_.reply_backlog_full();
  pipe_->want(!backlogged, sender_.blocked());
  // Between two writes the abortive close stays on, which saves two system calls.
  if (sender_.must_deliver() || closing_) {
    allow_orderly_close();
  }
  const bool more =
      !backlogged && (receiver_.stall() != Receiver::Stall::kNone || pipe_->buffered());
  return sender_.take_outcome() | receiver_.take_outcome() | std::exchange(close_outcome_, 0) |
         pipe_->take_outcome() | (more ? unsigned{ZAP_TP_MORE} : 0U);
}

void Connection::close() {
  closing_ = true;
  receiver_.on_closing();
  allow_orderly_close();
  finish_closing();
}

// Ends the link once the peer's host has all of the output, because closing a socket with unread
// input discards its unsent output. No descriptor signals that moment, so this polls on a timer.
void Connection::finish_closing() {
  constexpr unsigned kLongestPollMs = 64;
  if (sender_.drained()) {
    const std::size_t before = std::exchange(undelivered_, pipe_->finish_output());
    if (undelivered_ == 0) {
      sender_.set_abortive_close(false);
      LinkHandler::close();
      return;
    }
    const bool outlives_process = undelivered_ != Pipe::kStillHere && !sender_.abortive_close();
    close_outcome_ |= outlives_process ? unsigned{ZAP_TP_LINGERING} : 0U;
    close_outcome_ |= undelivered_ < before ? unsigned{ZAP_TP_ADVANCED} : 0U;
  }
  close_poll_ms_ = std::clamp(2 * close_poll_ms_, 1U, kLongestPollMs);
  zap_tp_timer(link(), close_poll_ms_);
}

void Connection::on_end_of_stream() {
  if (closing_) {
    zap_tp_end(link(), ZAP_ERR_OK, "this side closed it");
  } else if (stage_ == Stage::kAwaitAnswer) {
    zap_tp_end(link(), ZAP_ERR_CONNECT,
               "the peer hung up without an answer; is it a zap server on this transport, "
               "and on shm one of this release?");
  } else if (stage_ != Stage::kOpen) {
    zap_tp_end(link(), ZAP_ERR_CONNECT, "the peer hung up during the handshake");
  } else if (receiver_.has_partial_frame()) {
    zap_tp_end(link(), ZAP_ERR_NOT_CONNECTED, "the peer hung up in the middle of a frame");
  } else {
    zap_tp_end(link(), ZAP_ERR_OK, "the peer closed it");
  }
}

void Connection::stop() {
  allow_orderly_close();
  sender_.stop();
  receiver_.stop();
  Pipe& pipe = *pipe_;
  pipe.dispose(std::move(pipe_));
}

}  // namespace libzap::stream
