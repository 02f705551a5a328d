#include "transports/stream/receiver.hpp"

#include <algorithm>
#include <optional>

namespace libzap::stream {
namespace {

using enum FrameType;

// Below this length, a second copy costs less than a read that takes in only one frame.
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

bool is_greeting(FrameType type) {
  return type == kConnect || type == kAccepted || type == kRejected || type == kAcknowledged;
}

}  // namespace

bool Receiver::read() {
  std::optional<Input::Received> received;
  try {
    Pin pin;
    MutableBytes direct;
    if (in_frame_ && wanted_ >= kShortestDirectRead && got_ < wanted_) {
      if (unsigned char* to = destination(pin)) {
        direct = {to, std::min(wanted_ - got_, kLongestDirectRead)};
      }
    }
    received = input_.read_from(pipe_, direct);
  } catch (const Failure& failure) {
    // A peer that closes with our bytes unread resets the connection, which is no fault of its own.
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
  }
  if (!received) {
    return false;
  }
  outcome_ |= received->total > 0 ? unsigned{ZAP_TP_ALIVE} : 0U;
  outcome_ |= received->total >= kBulkBytes ? unsigned{ZAP_TP_BULK} : 0U;
  got_ += received->direct;
  return true;
}

[[gnu::flatten, gnu::noinline]] Receiver::ParseResult Receiver::parse(Stage stage) {
  stall_ = Stall::kNone;
  while (true) {
    if (!in_frame_) {
      const std::optional<Frame> head = decode(input_.bytes());
      if (!head || must_stall(*head)) {
        break;
      }
      frame_ = *head;
      input_.consume(head_size(frame_.type));
      begin_frame(stage);
      prefetch_ahead();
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
    in_frame_ = false;
    if (is_greeting(frame_.type)) {
      return ParseResult::kGreeting;
    }
    end_frame();
  }
  input_.release_block();
  return ParseResult::kDone;
}

Receiver::Greeting Receiver::greeting() const {
  const Bytes body(message_, wanted_);
  return {frame_.type, body.first(frame_.payload), body.subspan(frame_.payload)};
}

// Returns whether the peer's requests are still answered. During a close they are answered only
// while this side has operations to send, which may need the peer to serve them.
bool Receiver::serving() const {
  return !sender_.peer_gone() && (!closing_ || sender_.has_queued_ops());
}

// Returns whether `frame` has to wait, and records why. A request waits while the backlog of
// replies is full, and until the application has handled the messages that came before it.
bool Receiver::must_stall(const Frame& frame) {
  if (is_request(frame.type) && sender_.reply_backlog_full()) {
    stall_ = Stall::kForReplies;
  } else if (is_request(frame.type) && notified_ && !closing_) {
    stall_ = Stall::kForCallbacks;
  }
  return stall_ != Stall::kNone;
}

// The requests of a batch are alike, and each misses the cache. So this guesses where a later one
// starts, and fetches its memory if that lies in the same map.
void Receiver::prefetch_ahead() {
  constexpr std::size_t kFramesAhead = 8;
  const std::size_t head = head_size(kReadRequest);
  const std::size_t later = kFramesAhead * (head + frame_.payload) - head;
  if ((frame_.type != kReadRequest && frame_.type != kWriteRequest) ||
      input_.bytes().size() < later + head) {
    return;
  }
  if (Pin pin; last_map_.key != frame_.key &&
               pin.look_up(link_, frame_.key, frame_.address, 0, ZAP_ACCESS_NONE) == ZAP_ERR_OK) {
    last_map_ = {frame_.key, address_of(zap_map_addr(pin.map())), zap_map_len(pin.map())};
  }
  const std::uint64_t address = address_in_request(input_.bytes().subspan(later));
  if (range_within(address, 1, last_map_.address, last_map_.length)) {
    __builtin_prefetch(pointer_to(address));
  }
}

void Receiver::begin_frame(Stage stage) {
  const FrameType type = frame_.type;
  const bool agreed = (feature_of(type) & ~features_) == 0;
  const bool expected = (stage == Stage::kOpen && !is_greeting(type) && agreed) ||
                        (stage == Stage::kAwaitRequest && type == kConnect) ||
                        (stage == Stage::kAwaitAck && type == kAcknowledged) ||
                        (stage == Stage::kAwaitAnswer && (type == kAccepted || type == kRejected));
  if (!expected) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a frame of type {} out of turn",
                  static_cast<unsigned>(type));
  }
  in_frame_ = true;
  counted_ = false;
  got_ = 0;
  wanted_ = frame_.payload + (is_greeting(type) ? frame_.trailer : 0);
  if (is_response(type)) {
    requests_.check_response(frame_, sender_.bytes_written());
  } else if (type == kWriteRequest && wanted_ == 0) {
    Pin pin;
    destination(pin);  // only to check the key and the rights
  } else if (!is_request(type)) {
    message_ = static_cast<unsigned char*>(zap_tp_buffer(link_, wanted_));
    if (message_ == nullptr) {
      throw std::bad_alloc();
    }
  }
}

// Returns where the body's next byte belongs, and pins that memory with `pin`. Returns null if the
// rest of the body is to be dropped.
unsigned char* Receiver::destination(Pin& pin) {
  zap_err_t status = ZAP_ERR_OK;
  unsigned char* to = nullptr;
  if (frame_.type == kWriteRequest) {
    // The write is applied even if no reply can reach the peer, because a later message from the
    // peer would imply it.
    status = closing_ && !serving() ? ZAP_ERR_REMOTE_MAP
                                    : pin.look_up(link_, frame_.key, frame_.address + got_,
                                                  wanted_ - got_, ZAP_ACCESS_WRITE);
    to = pointer_to(frame_.address + got_);
    if (status == ZAP_ERR_OK && !std::exchange(counted_, true)) {
      zap_tp_served(link_, pin.map(), 0, wanted_);
    }
  } else if (frame_.type == kReadResponse) {
    const zap_op& op = requests_.oldest();
    status = pin.take(op.map) ? ZAP_ERR_OK : ZAP_ERR_MAPPING;
    to = op.data + requests_.oldest_offset() + got_;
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

void Receiver::end_frame() {
  if (is_response(frame_.type)) {
    outcome_ |= ZAP_TP_ADVANCED;
    requests_.on_response(frame_);
  } else if (is_request(frame_.type)) {
    if (is_atomic(frame_.type) && (serving() || !closing_)) {  // as a write is, even with no reply
      serve_atomic();
    }
    if (serving()) {
      sender_.reply(frame_);
    }
  } else {
    end_message();
  }
}

void Receiver::serve_atomic() {
  zap_atomic atomic{0, frame_.value, frame_.expected,
                    frame_.type == kSwapRequest ? ZAP_ATOMIC_SWAP : ZAP_ATOMIC_ADD};
  frame_.status =
      static_cast<std::uint16_t>(zap_tp_serve_atomic(link_, frame_.key, frame_.address, &atomic));
  frame_.value = atomic.previous;
}

void Receiver::end_message() {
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
  zap_tp_notify(link_, &notice);
  notified_ = true;
}

}  // namespace libzap::stream
