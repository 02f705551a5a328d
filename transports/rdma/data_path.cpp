#include "transports/rdma/data_path.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace libzap::rdma {
namespace {

std::uint64_t& local_key(zap_op& op) { return op.scratch[0]; }

}  // namespace

// The peer starts with LDMS's four credits, so the rest of the window is owed to it from the start.
DataPath::DataPath(zap_link_t link, const std::shared_ptr<Device>& device, std::uint8_t port)
    : link_(link),
      domain_(Domain::for_connection(device)),
      pair_(*domain_, port),
      windows_(*domain_),
      sends_(link, pair_),
      owed_(static_cast<std::uint16_t>(pair_.window() - kImpliedCredits)) {}

void DataPath::admit(zap_op& op) const {
  if (op.kind == ZAP_OP_SEND) {
    if (op.length == 0 && (features_ & kEmptyMessages) == 0) {
      throw Failure(ZAP_ERR_NOT_SUPPORTED, "an empty message would abort this LDMS peer on rdma");
    }
    return;
  }
  const std::size_t longest_without_key = op.kind == ZAP_OP_READ ? 0 : pair_.longest_inline();
  const bool needs_key =
      op.kind == ZAP_OP_SHARE ? Windows::reachable(op.map) : op.length > longest_without_key;
  if (const Pin pin(op.map); pin && needs_key) {
    const auto local_use = op.kind == ZAP_OP_READ ? Domain::Use::kReadTarget : Domain::Use::kSource;
    const auto use = op.kind == ZAP_OP_SHARE ? Domain::Use::kShare : local_use;
    if (const ibv_mr* region = domain_->registration(op.map, use)) {
      local_key(op) = region->lkey;
    }
  }
}

void DataPath::post() {
  const auto owes_an_update = [&] {
    // An update of over half the window is the only one unread, so the spare buffers can hold it.
    return owed_ > pair_.window() / 2 || must_speak_;
  };
  for (Step step = Step::kAdded; step != Step::kWait;) {
    if (queued_.empty() && !owes_an_update() && !probe_wanted_) {
      return;
    }
    if (step == Step::kBind) {
      bind_windows();
    }
    SendQueue::Batch batch(sends_);
    if (!batch.has_room()) {
      return;
    }
    do {
      step = add_next(batch);
    } while (step == Step::kAdded && batch.has_room());
    if (step == Step::kBind) {
      continue;  // the batch is empty
    }
    if (owes_an_update() && batch.has_room_for_message()) {
      batch.add_message({.type = MessageType::kCreditUpdate, .credits = std::exchange(owed_, 0)},
                        nullptr);
      must_speak_ = false;
    }
    if (batch.has_room() && std::exchange(probe_wanted_, false)) {
      batch.add_probe();
    }
    batch.post();
  }
}

DataPath::Step DataPath::add_next(SendQueue::Batch& batch) {
  zap_op* op = queued_.front();
  if (op == nullptr) {
    return Step::kWait;
  }
  return op->kind == ZAP_OP_SEND || op->kind == ZAP_OP_SHARE ? add_message(batch, *op)
                                                             : add_transfer(batch, *op);
}

DataPath::Step DataPath::add_message(SendQueue::Batch& batch, zap_op& op) {
  if (credits_ == 0 || !batch.has_room_for_message()) {
    return Step::kWait;
  }
  const bool gone = op.map != nullptr && !batch.pin(op.map);
  Message message{.type = MessageType::kSend, .payload = {op.data, op.length}};
  if (op.kind == ZAP_OP_SHARE) {
    if (!gone && windows_.must_bind(op.map)) {
      return sends_.idle() ? Step::kBind : Step::kWait;
    }
    message.type = MessageType::kRendezvous;
    message.key = gone ? 0 : windows_.key_for(op.map);
    message.access = zap_tp_map_access(op.map);
    message.address = address_of(zap_map_addr(op.map));
    message.length = zap_map_len(op.map);
    if (message.length > kLongestNarrowMap && (features_ & kWideLengths) != 0) {
      message.type = MessageType::kWideRendezvous;
    } else if (message.length > kLongestNarrowMap) {
      log(ZAP_LOG_WARN, "an LDMS peer is offered only the first 4 GiB of a larger map");
      message.length = kLongestNarrowMap;
    }
  } else if (gone) {
    zap_tp_complete(link_, queued_.pop(), ZAP_ERR_MAPPING);
    return Step::kAdded;
  }
  --credits_;
  must_speak_ = false;
  message.credits = std::exchange(owed_, 0);
  batch.add_message(message, queued_.pop());
  return Step::kAdded;
}

DataPath::Step DataPath::add_transfer(SendQueue::Batch& batch, zap_op& op) {
  if (!batch.pin(op.map)) {
    if (split_at_ > 0) {
      throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
    }
    zap_tp_complete(link_, queued_.pop(), ZAP_ERR_MAPPING);
    return Step::kAdded;
  }
  const std::size_t piece = std::min(op.length - split_at_, pair_.longest_transfer());
  batch.add_transfer(op, split_at_, piece, static_cast<std::uint32_t>(local_key(op)));
  split_at_ += piece;
  if (split_at_ == op.length) {
    split_at_ = 0;
    queued_.pop();
  }
  return Step::kAdded;
}

// Binds the windows of the shares near the head of the queue, on an idle send queue: Soft-RoCE
// repeats a bind when it retransmits an earlier request, and fails the second. A bind is local, so
// this waits for it, and no zap_unmap() can then destroy a window that is still being bound.
void DataPath::bind_windows() {
  using namespace std::chrono_literals;
  SendQueue::Batch batch(sends_);
  zap_op* op = queued_.front();
  for (unsigned seen = 0; op != nullptr && seen < kDeepestSendQueue && batch.has_room(); ++seen) {
    if (op->kind == ZAP_OP_SHARE && batch.pin(op->map) && windows_.must_bind(op->map)) {
      windows_.bind(op->map, batch);
    }
    op = op->next;
  }
  batch.post();
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (bool late = false; !sends_.idle(); late = std::chrono::steady_clock::now() > deadline) {
    if (!poll()) {
      if (late) {
        throw Failure(ZAP_ERR_TIMEOUT, "the adapter did not bind a memory window");
      }
      std::this_thread::yield();
    }
  }
}

bool DataPath::poll() {
  std::array<ibv_wc, 32> room;
  const std::span<ibv_wc> completions = pair_.poll(room);
  std::array<std::uint64_t, room.size()> spent;
  std::size_t spent_count = 0;
  for (const ibv_wc& completion : completions) {
    if ((completion.wr_id & QueuePair::kReceiveBit) == 0) {
      sends_.on_completion(completion);
    } else if (completion.status == IBV_WC_WR_FLUSH_ERR) {
      flushed_ = true;
    } else if (completion.status != IBV_WC_SUCCESS) {
      throw completion_failure(completion.status);
    } else {
      on_message(pair_.received(completion));
      spent[spent_count++] = completion.wr_id;
    }
  }
  // Flushed receives can come before the failed request that has the cause.
  if (flushed_ && sends_.idle()) {
    throw completion_failure(IBV_WC_WR_FLUSH_ERR);
  }
  pair_.post_receives(std::span(spent).first(spent_count));
  return !completions.empty();
}

unsigned DataPath::take_outcome() {
  const bool heard = std::exchange(just_heard_, false);
  if (sends_.has_advanced()) {
    return ZAP_TP_MOVED | ZAP_TP_ADVANCED;
  }
  return heard ? ZAP_TP_MOVED : 0;
}

void DataPath::on_message(Bytes bytes) {
  const Message message = decode_message(bytes);
  if (message.type == MessageType::kWideRendezvous && (features_ & kWideLengths) == 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer used an extension that was not agreed");
  }
  heard_ = just_heard_ = true;
  credits_ += message.credits;
  if (message.type == MessageType::kCreditUpdate) {
    return;
  }
  owed_ = static_cast<std::uint16_t>(std::min(owed_ + 1U, pair_.window()));
  const bool plain = message.type == MessageType::kSend || message.type == MessageType::kSendMapped;
  const zap_notice notice{plain ? ZAP_EVENT_RECV_COMPLETE : ZAP_EVENT_RENDEZVOUS,
                          message.payload.data(),
                          message.payload.size(),
                          message.key,
                          message.address,
                          message.length,
                          message.access};
  zap_tp_notify(link_, &notice);
}

}  // namespace libzap::rdma
