#include "transports/rdma/served_atomics.hpp"

namespace libzap::rdma {

Message ServedAtomics::make_request(zap_op& op) {
  open_.push(&op);
  ++open_count_;
  const zap_atomic& atomic = atomic_of(op);
  return {
      .type = atomic.kind == ZAP_ATOMIC_SWAP ? MessageType::kSwapRequest : MessageType::kAddRequest,
      .key = static_cast<std::uint32_t>(op.remote_key),
      .address = op.remote_address,
      .value = atomic.operand,
      .expected = atomic.expected};
}

void ServedAtomics::on_response(const Message& response) {
  zap_op* op = open_.pop();
  if (op == nullptr) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a response that matches no request");
  }
  --open_count_;
  atomic_of(*op).previous = response.value;
  zap_tp_complete(link_, op,
                  response.status <= ZAP_ERR_FLUSH ? static_cast<zap_err_t>(response.status)
                                                   : ZAP_ERR_REMOTE_OPERATION);
}

void ServedAtomics::on_request(const Message& request) {
  if (responses_.size() >= kMostOpenAtomics) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer has too many atomic operations under way");
  }
  zap_atomic atomic{0, request.value, request.expected,
                    request.type == MessageType::kSwapRequest ? ZAP_ATOMIC_SWAP : ZAP_ATOMIC_ADD};
  const zap_err_t status = zap_tp_serve_atomic(link_, request.key, request.address, &atomic);
  responses_.push_back({status, atomic.previous});
}

Message ServedAtomics::next_response() {
  const Response response = responses_.front();
  responses_.erase(responses_.begin());
  return {.type = MessageType::kAtomicResponse,
          .status = static_cast<std::uint32_t>(response.status),
          .value = response.previous};
}

}  // namespace libzap::rdma
