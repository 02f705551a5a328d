#include "transports/rdma/send_queue.hpp"

namespace libzap::rdma {
namespace {

// Often enough that the queue is refilled before it runs dry.
constexpr std::size_t kRequestsPerSignal = 32;
constexpr std::size_t kBytesWorthASignal = 64 * kKiB;

}  // namespace

bool SendQueue::Batch::has_room() const {
  return count_ < kLongest && queue_.added_ - queue_.retired_ < queue_.pair_.send_depth();
}

bool SendQueue::Batch::has_room_for_message() const {
  return has_room() && queue_.messages_added_ - queue_.messages_retired_ < queue_.pair_.window();
}

ibv_send_wr& SendQueue::Batch::add(ibv_wr_opcode opcode, Bytes memory, std::uint32_t key,
                                   zap_op* op, bool last) {
  ibv_send_wr& request = requests_[count_] = {};
  request.wr_id = queue_.added_;
  request.opcode = opcode;
  if (queue_.retired_ < queue_.after_last_atomic_) {  // or it might take effect before that
    request.send_flags = IBV_SEND_FENCE;
  }
  if (!memory.empty()) {  // to some devices, a part of length 0 means 2 GiB
    parts_[count_] = {address_of(memory.data()), static_cast<std::uint32_t>(memory.size()), key};
    request.sg_list = &parts_[count_];
    request.num_sge = 1;
    if ((opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE) &&
        memory.size() <= queue_.pair_.longest_inline()) {
      request.send_flags |= IBV_SEND_INLINE;
      ++queue_.copies_;
    }
  }
  if (count_ > 0) {
    requests_[count_ - 1].next = &request;
  }
  if (++count_ % kRequestsPerSignal == 0 || memory.size() >= kBytesWorthASignal) {
    request.send_flags |= IBV_SEND_SIGNALED;
  }
  queue_.operations_ += op != nullptr && last ? 1 : 0;
  queue_.entry(queue_.added_++) = {op, last, opcode == IBV_WR_SEND};
  return request;
}

void SendQueue::Batch::add_message(const Message& message, zap_op* op) {
  const Bytes bytes = encode(message, queue_.pair_.send_buffer(queue_.messages_added_++));
  ++queue_.copies_;
  add(IBV_WR_SEND, bytes, queue_.pair_.buffer_key(), op, true);
}

void SendQueue::Batch::add_transfer(zap_op& op, std::size_t offset, std::size_t length,
                                    std::uint32_t local_key) {
  ibv_send_wr& request =
      add(op.kind == ZAP_OP_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, {op.data + offset, length},
          local_key, &op, offset + length == op.length);
  request.wr.rdma = {op.remote_address + offset, static_cast<std::uint32_t>(op.remote_key)};
}

void SendQueue::Batch::add_atomic(zap_op& op) {
  const zap_atomic& atomic = atomic_of(op);
  ibv_send_wr& request =
      add(atomic.kind == ZAP_ATOMIC_SWAP ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD,
          queue_.pair_.atomic_result(queue_.added_), queue_.pair_.buffer_key(), &op, true);
  queue_.after_last_atomic_ = queue_.added_;
  request.wr.atomic = {op.remote_address,
                       atomic.kind == ZAP_ATOMIC_SWAP ? atomic.expected : atomic.operand,
                       atomic.operand, static_cast<std::uint32_t>(op.remote_key)};
}

// A read of nothing needs no key, and the peer's adapter answers it without the peer's CPU.
void SendQueue::Batch::add_probe() { add(IBV_WR_RDMA_READ, {}, 0, nullptr, true); }

void SendQueue::Batch::add_bind(ibv_mw& window, ibv_mr& region, unsigned access,
                                std::uint32_t key) {
  ibv_send_wr& request = add(IBV_WR_BIND_MW, {}, 0, nullptr, true);
  request.bind_mw = {&window, key, {&region, address_of(region.addr), region.length, access}};
}

void SendQueue::Batch::post() {
  if (count_ > 0) {
    requests_[count_ - 1].send_flags |= IBV_SEND_SIGNALED;
    queue_.pair_.post_sends(requests_.data());
    ++queue_.doorbells_;
  }
}

void SendQueue::log_costs() const {
  log(ZAP_LOG_DEBUG,
      "{} operations took {} work requests, {} doorbells, {} completions and {} copies",
      operations_, added_, doorbells_, completions_, copies_);
}

void SendQueue::on_completion(const ibv_wc& completion) {
  ++completions_;
  // A flush says nothing of the unsignalled requests before it. Any other error is the first.
  const bool failed = completion.status != IBV_WC_SUCCESS;
  if (completion.status == IBV_WC_WR_FLUSH_ERR ||
      completion.wr_id - retired_ >= added_ - retired_) {
    throw completion_failure(completion.status);
  }
  while (retired_ < completion.wr_id + (failed ? 0 : 1)) {
    const Entry& done = entry(retired_++);
    messages_retired_ += done.message ? 1 : 0;
    advanced_ = advanced_ || done.op != nullptr;
    if (done.op != nullptr && done.op->kind == ZAP_OP_ATOMIC) {
      atomic_of(*done.op).previous = load<std::uint64_t>(pair_.atomic_result(retired_ - 1), 0);
    }
    if (done.op != nullptr && done.last) {
      zap_tp_complete(link_, done.op, ZAP_ERR_OK);
    }
  }
  if (failed) {
    if (zap_op* op = entry(retired_).op) {
      zap_tp_complete(link_, op, completion_failure(completion.status).status());
    }
    throw completion_failure(completion.status);
  }
}

}  // namespace libzap::rdma
