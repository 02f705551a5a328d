#include "transports/rdma/send_queue.hpp"

namespace libzap::rdma {
namespace {

// Requests are signalled often enough that the queue is refilled before it runs dry.
constexpr std::size_t kRequestsPerSignal = 32;
constexpr std::size_t kBytesWorthASignal = 64 * kKiB;

}  // namespace

bool SendQueue::Batch::has_room() const {
  const std::size_t for_read = queue_.iwarp_ ? 1 : 0;
  return count_ + for_read < kLongest &&
         queue_.added_ - queue_.retired_ + for_read < queue_.pair_.send_depth();
}

bool SendQueue::Batch::has_room_for_message() const {
  return has_room() && queue_.messages_added_ - queue_.messages_retired_ < queue_.pair_.window();
}

ibv_send_wr& SendQueue::Batch::add(ibv_wr_opcode opcode, Bytes memory, std::uint32_t key,
                                   zap_op* op, bool last) {
  ibv_send_wr& request = requests_[count_] = {};
  request.wr_id = queue_.added_;
  request.opcode = opcode;
  if (queue_.retired_ < queue_.after_last_atomic_) {  // or it might overtake that atomic
    request.send_flags = IBV_SEND_FENCE;
  }
  // An empty part means 2 GiB to some InfiniBand devices, so they are told that there is none. The
  // providers of iWARP look at the first part whatever they are told.
  const bool empty = memory.empty();
  parts_[count_] = {address_of(empty ? queue_.pair_.send_buffer(0).data() : memory.data()),
                    static_cast<std::uint32_t>(memory.size()),
                    empty ? queue_.pair_.buffer_key() : key};
  request.sg_list = &parts_[count_];
  request.num_sge = !empty || queue_.iwarp_ ? 1 : 0;
  if ((opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE) && !empty &&
      memory.size() <= queue_.pair_.longest_inline()) {
    request.send_flags |= IBV_SEND_INLINE;
    ++queue_.copies_;
  }
  if (count_ > 0) {
    requests_[count_ - 1].next = &request;
  }
  ++count_;
  queue_.operations_ += op != nullptr && last ? 1 : 0;
  queue_.entry(queue_.added_++) = {op, last, opcode == IBV_WR_SEND};
  queue_.after_last_transfer_ = opcode == IBV_WR_SEND ? queue_.after_last_transfer_ : queue_.added_;
  queue_.has_unconfirmed_ =
      opcode != IBV_WR_RDMA_READ && (queue_.has_unconfirmed_ || op != nullptr);
  return request;
}

void SendQueue::Batch::signal_if_due() {
  if (count_ % kRequestsPerSignal == 0 || parts_[count_ - 1].length >= kBytesWorthASignal) {
    signal();
  }
}

// Asks for a completion of the last request, after a probe where iWARP needs one. The probe also
// keeps a write and a message from being a whole chain, which cxgb4 would post as one request, and
// never inline.
void SendQueue::Batch::signal() {
  if (queue_.iwarp_ && requests_[count_ - 1].opcode != IBV_WR_RDMA_READ &&
      (queue_.retired_ < queue_.after_last_transfer_ || queue_.confirms_all_)) {
    add_probe();
  }
  requests_[count_ - 1].send_flags |= IBV_SEND_SIGNALED;
}

void SendQueue::Batch::add_message(const Message& message, zap_op* op) {
  const Bytes bytes = encode(message, queue_.pair_.send_buffer(queue_.messages_added_++));
  ++queue_.copies_;
  add(IBV_WR_SEND, bytes, queue_.pair_.buffer_key(), op, true);
  signal_if_due();
}

void SendQueue::Batch::add_transfer(zap_op& op, std::size_t offset, std::size_t length,
                                    std::uint32_t local_key, std::uint32_t remote_key) {
  if (op.kind == ZAP_OP_READ && op.length == 0) {
    add_probe(&op);
    signal_if_due();
    return;
  }
  ibv_send_wr& request =
      add(op.kind == ZAP_OP_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, {op.data + offset, length},
          local_key, &op, offset + length == op.length);
  request.wr.rdma = {op.remote_address + offset,
                     length == 0 && remote_key == 0 ? kEmptyTransferKey : remote_key};
  signal_if_due();
}

void SendQueue::Batch::add_atomic(zap_op& op, std::uint32_t remote_key) {
  const zap_atomic& atomic = atomic_of(op);
  ibv_send_wr& request =
      add(atomic.kind == ZAP_ATOMIC_SWAP ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD,
          queue_.pair_.atomic_result(queue_.added_), queue_.pair_.buffer_key(), &op, true);
  queue_.after_last_atomic_ = queue_.added_;
  request.wr.atomic = {op.remote_address,
                       atomic.kind == ZAP_ATOMIC_SWAP ? atomic.expected : atomic.operand,
                       atomic.operand, remote_key};
  signal_if_due();
}

// Adds a read that only shows that the peer's adapter answers. It does not need the peer's CPU.
void SendQueue::Batch::add_probe(zap_op* op) {
  if (const auto& word = queue_.probe_word_; word && queue_.iwarp_) {
    const ibv_mr& own = queue_.pair_.probe_word();
    add(IBV_WR_RDMA_READ, bytes_at(own.addr, 1), own.lkey, op, true).wr.rdma = {word->address,
                                                                                word->key};
  } else {
    add(IBV_WR_RDMA_READ, {}, 0, op, true).wr.rdma.rkey = queue_.empty_read_key_;
  }
}

void SendQueue::Batch::add_bind(ibv_mw& window, std::uint32_t key, const ibv_mw_bind_info& range) {
  add(IBV_WR_BIND_MW, {}, 0, nullptr, true).bind_mw = {&window, key, range};
}

void SendQueue::Batch::post() {
  if (count_ > 0) {
    signal();
    queue_.pair_.post_sends(requests_.data());
    ++queue_.doorbells_;
  }
}

bool SendQueue::has_transfers() const {
  for (std::uint64_t serial = retired_; serial < added_; ++serial) {
    if (const Entry& each = entries_[serial % entries_.size()];
        each.op != nullptr && !each.message) {
      return true;
    }
  }
  return false;
}

bool SendQueue::confirm_all() {
  confirms_all_ = true;
  return iwarp_ && has_unconfirmed_;
}

void SendQueue::log_costs(std::uint64_t registrations) const {
  log(ZAP_LOG_DEBUG,
      "{} operations took {} work requests, {} doorbells, {} completions and {} copies, with {} "
      "registrations",
      operations_, added_, doorbells_, completions_, copies_, registrations);
}

void SendQueue::on_completion(const ibv_wc& completion) {
  ++completions_;
  // A flush says nothing of the unsignalled requests before it. Any other error is the first.
  const bool failed = completion.status != IBV_WC_SUCCESS;
  if (completion.status == IBV_WC_WR_FLUSH_ERR ||
      completion.wr_id - retired_ >= added_ - retired_) {
    throw completion_failure(completion.status);
  }
  // On iWARP no error says anything of the earlier requests, and this one is how Soft-iWARP reports
  // a peer that has gone.
  if (iwarp_ && completion.status == IBV_WC_LOC_QP_OP_ERR) {
    throw completion_failure(IBV_WC_WR_FLUSH_ERR);
  }
  while (retired_ < completion.wr_id + (failed ? 0 : 1) && !(iwarp_ && failed)) {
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
    if (zap_op* op = entry(completion.wr_id).op) {
      zap_tp_complete(link_, op, completion_failure(completion.status).status());
    }
    throw completion_failure(completion.status);
  }
}

}  // namespace libzap::rdma
