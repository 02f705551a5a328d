// From bytes in the pipe to events, completions and served requests.
#include <algorithm>

#include "transports/stream/connection.hpp"

namespace libzap::stream {
namespace {

using enum FrameType;

// Below this, a second copy costs less than a read that takes in only one frame.
constexpr std::size_t kShortestDirectRead = 16 * kKiB;
constexpr std::size_t kLongestDirectRead = 2 * kMiB;

bool is_atomic(FrameType type) { return type == kAddRequest || type == kSwapRequest; }
bool is_request(FrameType type) {
  return type == kReadRequest || type == kWriteRequest || is_atomic(type);
}
bool is_response(FrameType type) {
  return type == kReadResponse || type == kWriteResponse || type == kAtomicResponse;
}

std::uint32_t feature_of(FrameType type) {
  if (is_atomic(type) || type == kAtomicResponse) {
    return kAtomics;
  }
  return type == kWideRendezvous ? kWideLengths : 0;
}

FrameType response_to(const zap_op& op) {
  if (op.kind == ZAP_OP_ATOMIC) {
    return kAtomicResponse;
  }
  return op.kind == ZAP_OP_READ ? kReadResponse : kWriteResponse;
}

bool is_greeting(FrameType type) {
  return type == kConnect || type == kAccepted || type == kRejected || type == kAcknowledged;
}

}  // namespace

void Connection::receive() {
  std::optional<Input::Received> received;
  try {
    Pin pin;
    MutableBytes direct;
    if (in_frame_ && wanted_ >= kShortestDirectRead && got_ < wanted_) {
      if (unsigned char* to = destination(pin)) {
        direct = {to, std::min(wanted_ - got_, kLongestDirectRead)};
      }
    }
    received = input_.read_from(*pipe_, direct);
  } catch (const Failure& failure) {
    // A peer that closes with our bytes unread resets the connection, which is no fault of its own.
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
  }
  if (!received) {
    on_end_of_stream();
    return;
  }
  outcome_ |= received->total > 0 ? unsigned{ZAP_TP_ALIVE} : 0U;
  got_ += received->direct;
  parse();
}

[[gnu::flatten, gnu::noinline]] void Connection::parse() {
  stall_ = Stall::kNone;
  while (true) {
    if (!in_frame_) {
      const std::optional<Frame> head = decode(input_.bytes());
      if (!head || must_stall(*head)) {
        break;
      }
      frame_ = *head;
      input_.consume(head_size(frame_.type));
      begin_frame();
    }
    const std::size_t body = std::size_t{frame_.payload} + frame_.trailer;
    const std::size_t count = std::min(input_.bytes().size(), body - got_);
    if (count > 0 && got_ < wanted_) {
      Pin pin;
      if (unsigned char* to = destination(pin)) {
        copy_to(to, input_.bytes().first(std::min(count, wanted_ - got_)));
      }
    }
    input_.consume(count);
    got_ += count;
    if (got_ < body) {
      break;
    }
    end_frame();
  }
  input_.settle();
}

// Once closing, requests are served only while our own may still need the peer to serve them.
bool Connection::serving() const {
  return !peer_gone_ && (!closing_ || !queued_.empty() || split_ != nullptr);
}

// The application handles a message before a request that followed it is served.
bool Connection::must_stall(const Frame& frame) {
  if (is_request(frame.type) && replies_waiting() >= kReplyBacklog) {
    stall_ = Stall::kForReplies;
  } else if (is_request(frame.type) && notified_ && !closing_) {
    stall_ = Stall::kForCallbacks;
  }
  return stall_ != Stall::kNone;
}

void Connection::begin_frame() {
  const FrameType type = frame_.type;
  const bool agreed = (feature_of(type) & ~features_) == 0;
  const bool expected = (stage_ == Stage::kOpen && !is_greeting(type) && agreed) ||
                        (stage_ == Stage::kAwaitRequest && type == kConnect) ||
                        (stage_ == Stage::kAwaitAck && type == kAcknowledged) ||
                        (stage_ == Stage::kAwaitAnswer && (type == kAccepted || type == kRejected));
  if (!expected) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a frame of type {} out of turn",
                  static_cast<unsigned>(type));
  }
  in_frame_ = true;
  got_ = 0;
  wanted_ = frame_.payload + (is_greeting(type) ? frame_.trailer : 0);
  if (is_response(type)) {
    check_response();
  } else if (type == kWriteRequest && wanted_ == 0) {
    Pin pin;
    destination(pin);  // for its checks
  } else if (!is_request(type)) {
    message_ = static_cast<unsigned char*>(zap_tp_buffer(link(), wanted_));
    if (message_ == nullptr) {
      throw std::bad_alloc();
    }
  }
}

void Connection::check_response() {
  zap_op* op = unanswered_.front();
  if (open_requests_ == 0 || frame_.xid != xid_after(last_answered_xid_) ||
      frame_.type != response_to(*op)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a response that matches no request");
  }
  const std::size_t piece = std::min(op->length - answered_, kLongestPiece);
  // A completion frees the operation's memory, so no part of it may still be waiting to go out.
  if (answered_ + piece == op->length && end_position(*op) > output_.written()) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer answered a request that it had not yet read");
  }
  const std::size_t due = op->kind == ZAP_OP_READ && frame_.status == ZAP_ERR_OK ? piece : 0;
  if (frame_.payload != due) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer answered with {} bytes where {} were due",
                  frame_.payload, due);
  }
}

// Where the body's next byte belongs, under `pin`. Null if the rest of it is to be dropped.
unsigned char* Connection::destination(Pin& pin) {
  zap_err_t status = ZAP_ERR_OK;
  unsigned char* to = nullptr;
  if (frame_.type == kWriteRequest) {
    // Even if no reply can reach the peer: a later message of its own would imply this write.
    status = closing_ && !serving() ? ZAP_ERR_REMOTE_MAP
                                    : pin.look_up(link(), frame_.key, frame_.address + got_,
                                                  wanted_ - got_, ZAP_ACCESS_WRITE);
    to = pointer_to(frame_.address + got_);
  } else if (frame_.type == kReadResponse) {
    const zap_op& op = *unanswered_.front();
    status = pin.take(op.map) ? ZAP_ERR_OK : ZAP_ERR_MAPPING;
    to = op.data + answered_ + got_;
  } else {
    to = message_ + got_;
  }
  if (status != ZAP_ERR_OK) {
    frame_.status = static_cast<std::uint16_t>(status);
    wanted_ = 0;
    return nullptr;
  }
  return to;
}

void Connection::end_frame() {
  in_frame_ = false;
  if (is_response(frame_.type)) {
    end_response();
  } else if (is_request(frame_.type)) {
    if (is_atomic(frame_.type) && (serving() || !closing_)) {  // like a write, even unanswered
      serve_atomic();
    }
    if (serving()) {
      reply(frame_);
    }
  } else if (is_greeting(frame_.type)) {
    on_greeting({message_, wanted_});
  } else {
    end_message();
  }
}

void Connection::serve_atomic() {
  zap_atomic atomic{0, frame_.value, frame_.expected,
                    frame_.type == kSwapRequest ? ZAP_ATOMIC_SWAP : ZAP_ATOMIC_ADD};
  frame_.status =
      static_cast<std::uint16_t>(zap_tp_serve_atomic(link(), frame_.key, frame_.address, &atomic));
  frame_.value = atomic.previous;
}

void Connection::end_message() {
  const bool share = frame_.type != kSend;
  const std::uint64_t ticket = share && bypass_ != nullptr ? big_endian(frame_.context) << 32 : 0;
  if (ticket != 0) {
    bypass_->on_ticket();
  }
  const zap_notice notice{sizeof notice,
                          share ? ZAP_EVENT_RENDEZVOUS : ZAP_EVENT_RECV_COMPLETE,
                          message_,
                          frame_.payload,
                          ticket | frame_.key,
                          frame_.address,
                          frame_.length,
                          offered_access(frame_.access, (features_ & kAtomics) != 0)};
  zap_tp_notify(link(), &notice);
  notified_ = true;
}

void Connection::end_response() {
  const zap_op* op = unanswered_.front();
  if (op->kind == ZAP_OP_ATOMIC) {
    atomic_of(*op).previous = frame_.value;
  }
  last_answered_xid_ = frame_.xid;
  --open_requests_;
  open_writes_ -= op->kind != ZAP_OP_READ ? 1 : 0;
  outcome_ |= ZAP_TP_ADVANCED;
  if (answer_status_ == ZAP_ERR_OK) {  // LDMS aborts on a status that it does not know
    answer_status_ = frame_.status <= ZAP_ERR_FLUSH ? static_cast<zap_err_t>(frame_.status)
                                                    : ZAP_ERR_REMOTE_OPERATION;
  }
  answered_ += std::min(op->length - answered_, kLongestPiece);
  if (answered_ == op->length) {
    answered_ = 0;
    zap_tp_complete(link(), unanswered_.pop(), std::exchange(answer_status_, ZAP_ERR_OK));
  }
}

}  // namespace libzap::stream
