#include "transports/stream/sender.hpp"

#include <algorithm>

namespace libzap::stream {

void Sender::add_greeting(FrameType type, Bytes data, std::uint32_t features) {
  greeting_ = encode_greeting(type, data, features);
  output_.add_framed(greeting_);
}

[[gnu::flatten, gnu::noinline]] void Sender::send_pending() {
  constexpr std::uint64_t kBytesPerTurn = kMiB;
  if (!has_queued_ops() && replies_.empty() && output_.empty()) {
    return;
  }
  const std::uint64_t turn_ends = output_.written() + kBytesPerTurn;
  while (!peer_gone_ && fill()) {
    if (output_.written() >= turn_ends) {
      outcome_ |= ZAP_TP_AGAIN;
      return;
    }
    write_once();
    if (blocked_) {
      return;
    }
  }
}

// Adds as many frames as the batch has room for. Returns whether there is anything to write.
bool Sender::fill() {
  while (ops_first_ && output_.has_room() && add_next_op()) {
  }
  while (replies_waiting() > 0 && output_.has_room()) {
    add_reply(replies_[replies_sent_++]);
  }
  if (replies_sent_ > 0 && replies_sent_ >= replies_waiting()) {
    replies_.erase(replies_.begin(), replies_.begin() + static_cast<long>(replies_sent_));
    replies_sent_ = 0;
  }
  while (output_.has_room() && add_next_op()) {
  }
  return !output_.empty();
}

void Sender::write_once() {
  try {
    const bool has_own = output_.written() < own_end_;
    if (const std::size_t count = output_.write_to(pipe_); count > 0) {
      outcome_ |= count >= kBulkBytes ? unsigned{ZAP_TP_BULK} : 0U;
      outcome_ |= blocked_ ? unsigned{ZAP_TP_ALIVE} : 0U;  // only the peer can have made that room
      outcome_ |= has_own ? unsigned{ZAP_TP_ADVANCED} : 0U;
    }
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
    peer_gone_ = true;
    output_.discard();
    replies_.clear();
    replies_sent_ = 0;
  }
  blocked_ = !output_.empty();
  if (!blocked_) {
    ops_first_ = !ops_first_ && replies_waiting() > 0;
    greeting_ = std::vector<unsigned char>();
  }
  while (!unwritten_.empty() && end_position(*unwritten_.front()) <= output_.written()) {
    zap_tp_complete(link_, unwritten_.pop(), ZAP_ERR_OK);
  }
}

// Returns false if no operation is queued, or if the next one has to wait.
bool Sender::add_next_op() {
  const zap_op* next = split_ != nullptr ? split_ : queued_.front();
  if (next == nullptr) {
    return false;
  }
  if (next->kind == ZAP_OP_SEND || next->kind == ZAP_OP_SHARE) {
    add_message(*queued_.pop());
  } else if (split_ == nullptr && ticket_of(*next) != 0 && bypass_->reaches(*next)) {
    return bypass_next_ops();
  } else if (requests_.has_room()) {
    add_request(split_ != nullptr ? *split_ : *queued_.pop());
  } else {
    return false;
  }
  return true;
}

// Hands the operations at the front of the queue to the bypass, and returns whether to go on. They
// may not overtake a request, which could be a write to the same memory.
bool Sender::bypass_next_ops() {
  if (!requests_.empty() || (outcome_ & ZAP_TP_AGAIN) != 0) {
    return false;
  }
  const zap_op* first = queued_.front();
  outcome_ |= bypass_->take(queued_);
  return queued_.front() != first || !bypass_->reaches(*first);
}

void Sender::add_message(zap_op& op) {
  Frame frame{.type = FrameType::kSend, .xid = 1, .payload = static_cast<std::uint32_t>(op.length)};
  Pin pin;
  if (op.kind == ZAP_OP_SHARE) {
    frame.type = FrameType::kRendezvous;
    frame.key = zap_tp_grant(link_, op.map);
    frame.access = zap_tp_map_access(op.map);
    frame.address = address_of(zap_map_addr(op.map));
    frame.length = zap_map_len(op.map);
    if (frame.key == 0) {
      throw std::bad_alloc();
    }
    if (const Pin shared(op.map); shared && bypass_ != nullptr) {
      frame.context = big_endian(std::uint64_t{bypass_->offer(op.map, frame.key)});
    }
    if (frame.length > kLongestNarrowMap && (features_ & kWideLengths) != 0) {
      frame.type = FrameType::kWideRendezvous;
    } else if (frame.length > kLongestNarrowMap) {
      log(ZAP_LOG_WARN, "an LDMS peer is offered only the first 4 GiB of a larger map");
      frame.length = kLongestNarrowMap;
    }
  }
  const bool mapped = op.kind == ZAP_OP_SEND && op.map != nullptr;
  if ((mapped && !pin.take(op.map)) || !output_.add(frame, {op.data, op.length}, pin.map())) {
    zap_tp_complete(link_, &op, ZAP_ERR_MAPPING);
    return;
  }
  end_position(op) = own_end_ = output_.added();
  unwritten_.push(&op);
  must_deliver_ = true;
}

void Sender::add_request(zap_op& op) {
  const std::size_t offset = split_at_;
  const std::size_t piece = std::min(op.length - offset, kLongestPiece);
  Frame frame{
      .xid = requests_.next_xid(), .key = key_of(op), .address = op.remote_address + offset};
  if (op.kind == ZAP_OP_READ) {
    frame.type = FrameType::kReadRequest;
    frame.length = piece;
    output_.add(frame);
  } else if (op.kind == ZAP_OP_ATOMIC) {
    frame.type =
        atomic_of(op).kind == ZAP_ATOMIC_SWAP ? FrameType::kSwapRequest : FrameType::kAddRequest;
    frame.value = atomic_of(op).operand;
    frame.expected = atomic_of(op).expected;
    output_.add(frame);
  } else {
    frame.type = FrameType::kWriteRequest;
    frame.payload = static_cast<std::uint32_t>(piece);
    if (const Pin pin(op.map); !pin || !output_.add(frame, {op.data + offset, piece}, op.map)) {
      if (offset > 0) {
        throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
      }
      zap_tp_complete(link_, &op, ZAP_ERR_MAPPING);
      return;
    }
  }
  requests_.add(op, offset);
  if (op.kind != ZAP_OP_READ) {
    set_abortive_close(true);
    must_deliver_ = false;  // the answer to this request vouches for all before it
  }
  const bool last = offset + piece == op.length;
  end_position(op) = own_end_ = output_.added();
  split_ = last ? nullptr : &op;
  split_at_ = last ? 0 : offset + piece;
}

void Sender::reply(const Frame& request) {
  if (replies_waiting() == 0 && output_.has_room()) {
    add_reply(request);
  } else {
    replies_.push_back(request);
  }
}

void Sender::add_reply(const Frame& request) {
  must_deliver_ = true;
  Frame response{.type = FrameType::kWriteResponse,
                 .status = request.status,
                 .xid = request.xid,
                 .context = request.context};
  if (request.type == FrameType::kReadRequest) {
    response.type = FrameType::kReadResponse;
    response.payload = static_cast<std::uint32_t>(request.length);
    Pin pin;
    const zap_err_t status =
        pin.look_up(link_, request.key, request.address, request.length, ZAP_ACCESS_READ);
    if (status == ZAP_ERR_OK &&
        output_.add(response, {pointer_to(request.address), request.length}, pin.map())) {
      zap_tp_served(link_, pin.map(), request.length, 0);
      return;
    }
    response.payload = 0;
    response.status =
        static_cast<std::uint16_t>(status == ZAP_ERR_OK ? ZAP_ERR_REMOTE_MAP : status);
  } else if (request.type != FrameType::kWriteRequest) {
    response.type = FrameType::kAtomicResponse;
    response.value = request.value;
  }
  output_.add(response);
}

void Sender::set_abortive_close(bool on) {
  if (std::exchange(abortive_close_, on) != on) {
    pipe_.set_abortive_close(on);
  }
}

bool Sender::drained() const {
  return !has_queued_ops() && output_.empty() && !peer_gone_ &&
         (bypass_ == nullptr || bypass_->idle());
}

void Sender::stop() {
  output_ = {};
  replies_ = std::vector<Frame>();
  greeting_ = std::vector<unsigned char>();
}

}  // namespace libzap::stream
