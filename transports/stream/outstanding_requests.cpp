#include "transports/stream/outstanding_requests.hpp"

#include <algorithm>

namespace libzap::stream {
namespace {

FrameType response_to(const zap_op& op) {
  if (op.kind == ZAP_OP_ATOMIC) {
    return FrameType::kAtomicResponse;
  }
  return op.kind == ZAP_OP_READ ? FrameType::kReadResponse : FrameType::kWriteResponse;
}

}  // namespace

void OutstandingRequests::add(zap_op& op, std::size_t offset) {
  last_xid_ = next_xid();
  ++count_;
  if (op.kind != ZAP_OP_READ) {
    ++write_count_;
  }
  if (offset == 0) {
    unanswered_.push(&op);
  }
}

void OutstandingRequests::check_response(const Frame& response, std::uint64_t written) const {
  zap_op* op = unanswered_.front();
  if (count_ == 0 || response.xid != xid_after(last_answered_xid_) ||
      response.type != response_to(*op)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a response that matches no request");
  }
  const std::size_t piece = std::min(op->length - answered_, kLongestPiece);
  // A completion frees the operation's memory, so no part of it may still be waiting to go out.
  if (answered_ + piece == op->length && end_position(*op) > written) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer answered a request that it had not yet read");
  }
  const std::size_t due = op->kind == ZAP_OP_READ && response.status == ZAP_ERR_OK ? piece : 0;
  if (response.payload != due) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer answered with {} bytes where {} were due",
                  response.payload, due);
  }
}

void OutstandingRequests::on_response(const Frame& response) {
  const zap_op* op = unanswered_.front();
  if (op->kind == ZAP_OP_ATOMIC) {
    atomic_of(*op).previous = response.value;
  }
  last_answered_xid_ = response.xid;
  --count_;
  write_count_ -= op->kind != ZAP_OP_READ ? 1 : 0;
  if (answer_status_ == ZAP_ERR_OK) {  // LDMS aborts on a status that it does not know
    answer_status_ = response.status <= ZAP_ERR_FLUSH ? static_cast<zap_err_t>(response.status)
                                                      : ZAP_ERR_REMOTE_OPERATION;
  }
  answered_ += std::min(op->length - answered_, kLongestPiece);
  if (answered_ == op->length) {
    answered_ = 0;
    zap_tp_complete(link_, unanswered_.pop(), std::exchange(answer_status_, ZAP_ERR_OK));
  }
}

}  // namespace libzap::stream
