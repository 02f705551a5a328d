// From operations and the peer's requests to frames in the pipe.
#include <algorithm>

#include "transports/stream/connection.hpp"

namespace libzap::stream {

// Writes batches until there is no more, the pipe is full, or other connections are due a turn.
[[gnu::flatten, gnu::noinline]] void Connection::pump() {
  constexpr std::uint64_t kBytesPerTurn = kMiB;
  if (queued_.empty() && split_ == nullptr && replies_.empty() && output_.empty()) {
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

// Adds what there is room for, and says whether there is anything to write.
bool Connection::fill() {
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

void Connection::write_once() {
  try {
    const bool has_own = output_.written() < own_end_;
    if (output_.write_to(*pipe_) > 0) {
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
    zap_tp_complete(link(), unwritten_.pop(), ZAP_ERR_OK);
  }
}

bool Connection::add_next_op() {
  const zap_op* next = split_ != nullptr ? split_ : queued_.front();
  if (next == nullptr) {
    return false;
  }
  if (next->kind == ZAP_OP_SEND || next->kind == ZAP_OP_SHARE) {
    add_message(*queued_.pop());
  } else if (split_ == nullptr && ticket_of(*next) != 0 && bypass_->reaches(*next)) {
    return bypass_next_ops();
  } else if (open_requests_ < most_requests_) {
    add_request(split_ != nullptr ? *split_ : *queued_.pop());
  } else {
    return false;
  }
  return true;
}

// They may not overtake a request, which could be a write to the same memory.
bool Connection::bypass_next_ops() {
  if (open_requests_ > 0 || (outcome_ & ZAP_TP_AGAIN) != 0) {
    return false;
  }
  const zap_op* first = queued_.front();
  outcome_ |= bypass_->take(queued_);
  return queued_.front() != first || !bypass_->reaches(*first);
}

void Connection::add_message(zap_op& op) {
  Frame frame{.type = FrameType::kSend, .xid = 1, .payload = static_cast<std::uint32_t>(op.length)};
  Pin pin;
  if (op.kind == ZAP_OP_SHARE) {
    frame.type = FrameType::kRendezvous;
    frame.key = zap_tp_grant(link(), op.map);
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
    zap_tp_complete(link(), &op, ZAP_ERR_MAPPING);
    return;
  }
  end_position(op) = own_end_ = output_.added();
  unwritten_.push(&op);
}

void Connection::add_request(zap_op& op) {
  const std::size_t offset = split_at_;
  const std::size_t piece = std::min(op.length - offset, kLongestPiece);
  Frame frame{
      .xid = xid_after(last_xid_), .key = key_of(op), .address = op.remote_address + offset};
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
      zap_tp_complete(link(), &op, ZAP_ERR_MAPPING);
      return;
    }
  }
  last_xid_ = frame.xid;
  ++open_requests_;
  if (op.kind != ZAP_OP_READ) {
    ++open_writes_;
    set_abortive_close(true);
  }
  if (offset == 0) {
    unanswered_.push(&op);
  }
  const bool last = offset + piece == op.length;
  end_position(op) = own_end_ = output_.added();
  split_ = last ? nullptr : &op;
  split_at_ = last ? 0 : offset + piece;
}

// A write's or an atomic's request carries its outcome. A read is checked when its turn comes.
void Connection::reply(const Frame& request) {
  if (replies_waiting() == 0 && output_.has_room()) {
    add_reply(request);
  } else {
    replies_.push_back(request);
  }
}

void Connection::add_reply(const Frame& request) {
  Frame response{.type = FrameType::kWriteResponse,
                 .status = request.status,
                 .xid = request.xid,
                 .context = request.context};
  if (request.type == FrameType::kReadRequest) {
    response.type = FrameType::kReadResponse;
    response.payload = static_cast<std::uint32_t>(request.length);
    Pin pin;
    const zap_err_t status =
        pin.look_up(link(), request.key, request.address, request.length, ZAP_ACCESS_READ);
    if (status == ZAP_ERR_OK &&
        output_.add(response, {pointer_to(request.address), request.length}, pin.map())) {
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

}  // namespace libzap::stream
