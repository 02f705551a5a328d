#include "transports/rdma/data_path.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "support/units.hpp"

namespace libzap::rdma {
namespace {

std::uint64_t& local_key(zap_op& op) { return op.scratch[0]; }

bool is_fence(const zap_op& op) { return op.kind == ZAP_OP_READ && op.map == nullptr; }

// These flags lie in a remote map's key, above the adapter's 32 bits.
constexpr std::uint64_t kTakesAdapterAtomics = std::uint64_t{1} << 32;
constexpr std::uint64_t kHasKeyList = std::uint64_t{1} << 33;

// Returns the extension that a message of this type needs, or 0.
std::uint8_t feature_for(MessageType type) {
  switch (type) {
    case MessageType::kWideRendezvous:
      return kWideLengths;
    case MessageType::kAddRequest:
    case MessageType::kSwapRequest:
    case MessageType::kAtomicResponse:
      return kAtomics;
    case MessageType::kMoreKeys:
      return kKeyLists;
    case MessageType::kProbeWord:
      return kProbeWords;
    default:
      return 0;
  }
}

}  // namespace

// The peer starts with LDMS's four credits, so the rest of the window is owed to it from the start.
DataPath::DataPath(zap_link_t link, std::shared_ptr<Domain> domain, std::uint8_t port)
    : link_(link),
      domain_(std::move(domain)),
      pair_(*domain_, port, queue_depth(link, kUsualSendQueue)),
      windows_(*domain_),
      sends_(link, pair_),
      atomics_(link),
      owed_(static_cast<std::uint16_t>(pair_.window() - kImpliedCredits)) {}

void DataPath::admit(zap_op& op, std::unique_lock<std::mutex>& alive) const {
  if (op.kind == ZAP_OP_SEND || op.kind == ZAP_OP_ATOMIC) {
    if (op.length == 0 && (features_ & kEmptyMessages) == 0) {
      throw Failure(ZAP_ERR_NOT_SUPPORTED, "an empty message would abort this LDMS peer on rdma");
    }
    return;
  }
  if (is_fence(op)) {
    return;
  }
  const std::size_t longest_without_key = op.kind == ZAP_OP_READ ? 0 : pair_.longest_inline();
  const bool needs_key =
      op.kind == ZAP_OP_SHARE ? Windows::reachable(op.map) : op.length > longest_without_key;
  const Pin pin(op.map);
  if (!pin || !needs_key) {
    return;
  }
  if (op.kind == ZAP_OP_SHARE && windows_.key_count(op.map) > 1 && (features_ & kKeyLists) == 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "on rdma, this peer can be given a map of over {} only over a connection that "
                  "was made after the map; map it first, or connect again",
                  format_size(kLongestWindow));
  }
  const auto local_use = op.kind == ZAP_OP_READ ? Domain::Use::kReadTarget : Domain::Use::kSource;
  const auto use = op.kind == ZAP_OP_SHARE ? Domain::Use::kShare : local_use;
  const ibv_mr* region = domain_->find(op.map, use);
  const std::shared_ptr<Domain> domain = region == nullptr ? domain_ : nullptr;
  if (domain) {
    alive.unlock();
    region = domain->registration(op.map, use);
  }
  local_key(op) = region == nullptr ? 0 : region->lkey;
}

void DataPath::post() {
  const auto owes_an_update = [&] {
    // An update of over half the window is the only one unread, so the spare buffers can hold it.
    return owed_ > pair_.window() / 2 || must_send_;
  };
  for (Step step = Step::kAdded; step != Step::kWait;) {
    if (queued_.empty() && !atomics_.owes_response() && !owes_an_update() && !probe_wanted_ &&
        !owes_probe_word_) {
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
      must_send_ = false;
    }
    if (batch.has_room() && std::exchange(probe_wanted_, false)) {
      batch.add_probe();
    }
    batch.post();
  }
}

DataPath::Step DataPath::add_next(SendQueue::Batch& batch) {
  if (std::exchange(owes_probe_word_, false)) {
    const ibv_mr& word = pair_.probe_word();
    add_using_credit(
        batch,
        {.type = MessageType::kProbeWord, .key = word.rkey, .address = address_of(word.addr)},
        nullptr);
    return Step::kAdded;
  }
  if (atomics_.owes_response() && credits_ > 0 && batch.has_room_for_message() &&
      !must_bind_next()) {
    add_using_credit(batch, atomics_.next_response(), nullptr);
    return Step::kAdded;
  }
  zap_op* op = queued_.front();
  if (op == nullptr) {
    return Step::kWait;
  }
  if (op->kind == ZAP_OP_SEND || op->kind == ZAP_OP_SHARE) {
    return add_message(batch, *op);
  }
  if (op->kind == ZAP_OP_ATOMIC) {
    return add_atomic(batch, *op);
  }
  // A transfer waits for open atomics: the peer's adapter would let it overtake those that wait for
  // the peer's processor.
  return atomics_.any_open() ? Step::kWait : add_transfer(batch, *op);
}

// Returns whether the next operation needs a window bound. A bind needs an idle send queue, and a
// stream of responses would keep the queue busy for ever.
bool DataPath::must_bind_next() const {
  const zap_op* op = queued_.front();
  if (op == nullptr || op->kind != ZAP_OP_SHARE) {
    return false;
  }
  const Pin pin(op->map);
  return pin && windows_.must_bind(op->map);
}

// Adds a message that costs a credit, as every message but a credit update does.
void DataPath::add_using_credit(SendQueue::Batch& batch, Message message, zap_op* op) {
  --credits_;
  must_send_ = false;
  message.credits = std::exchange(owed_, 0);
  batch.add_message(message, op);
}

DataPath::Step DataPath::add_message(SendQueue::Batch& batch, zap_op& op) {
  if (credits_ == 0 || !batch.has_room_for_message()) {
    return Step::kWait;
  }
  const bool gone = op.map != nullptr && !batch.pin(op.map);
  if (op.kind == ZAP_OP_SHARE) {
    if (!gone && windows_.must_bind(op.map)) {
      return sends_.idle() ? Step::kBind : Step::kWait;
    }
    if (!gone && keys_sent_ + 1 < windows_.key_count(op.map)) {
      add_more_keys(batch, op.map);
      return Step::kAdded;
    }
    keys_sent_ = 0;
    add_using_credit(batch, describe_share(op, gone), &op);
    queued_.pop();
  } else if (gone) {
    zap_tp_complete(link_, queued_.pop(), ZAP_ERR_MAPPING);
  } else {
    add_using_credit(batch, {.type = MessageType::kSend, .payload = {op.data, op.length}},
                     queued_.pop());
  }
  return Step::kAdded;
}

void DataPath::add_more_keys(SendQueue::Batch& batch, zap_map_t map) {
  std::array<unsigned char, kLongestPayload> keys;
  std::size_t size = 0;
  for (; keys_sent_ + 1 < windows_.key_count(map) && size < keys.size();
       size += sizeof(std::uint32_t)) {
    store_be(keys, size, windows_.key_for(map, ++keys_sent_));
  }
  add_using_credit(batch, {.type = MessageType::kMoreKeys, .payload = Bytes(keys).first(size)},
                   nullptr);
}

KeyLists::Reach DataPath::reach_of(const zap_op& op, std::size_t offset) const {
  const auto key = static_cast<std::uint32_t>(op.remote_key);
  return (op.remote_key & kHasKeyList) == 0 ? KeyLists::Reach{key, UINT64_MAX}
                                            : key_lists_.look_up(key, op.remote_address + offset);
}

Message DataPath::describe_share(const zap_op& op, bool gone) {
  Message message{.type = MessageType::kRendezvous,
                  .access = zap_tp_map_access(op.map),
                  .key = gone ? 0 : windows_.key_for(op.map),
                  .address = address_of(zap_map_addr(op.map)),
                  .length = zap_map_len(op.map),
                  .payload = {op.data, op.length}};
  if (message.length > kLongestNarrowMap && (features_ & kWideLengths) != 0) {
    message.type = MessageType::kWideRendezvous;
  } else if (message.length > kLongestNarrowMap) {
    log(ZAP_LOG_WARN, "an LDMS peer is offered only the first 4 GiB of a larger map");
    message.length = kLongestNarrowMap;
  }
  if ((features_ & kAtomics) != 0 && !gone && Windows::reachable(op.map)) {
    if (zap_tp_grant_as(link_, op.map, message.key) != ZAP_ERR_OK) {
      throw std::bad_alloc();
    }
    message.access |=
        (domain_->remote_access(op.map) & IBV_ACCESS_REMOTE_ATOMIC) != 0 ? kAdapterAtomics : 0;
  }
  return message;
}

DataPath::Step DataPath::add_atomic(SendQueue::Batch& batch, zap_op& op) {
  if ((op.remote_key & kTakesAdapterAtomics) != 0 && device().has_atomics()) {
    if (atomics_.any_open()) {
      return Step::kWait;
    }
    batch.add_atomic(*queued_.pop(), reach_of(op, 0).key);
  } else if (credits_ > 0 && batch.has_room_for_message() && atomics_.may_request()) {
    add_using_credit(batch, atomics_.make_request(*queued_.pop()), nullptr);
  } else {
    return Step::kWait;
  }
  return Step::kAdded;
}

DataPath::Step DataPath::add_transfer(SendQueue::Batch& batch, zap_op& op) {
  if (!is_fence(op) && !batch.pin(op.map)) {
    if (split_at_ > 0) {
      throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
    }
    zap_tp_complete(link_, queued_.pop(), ZAP_ERR_MAPPING);
    return Step::kAdded;
  }
  const KeyLists::Reach reach = reach_of(op, split_at_);
  const auto piece =
      std::min<std::uint64_t>({op.length - split_at_, pair_.longest_transfer(), reach.length});
  batch.add_transfer(op, split_at_, piece, static_cast<std::uint32_t>(local_key(op)), reach.key);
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
  const zap_op* op = queued_.front();
  for (unsigned seen = 0; op != nullptr && seen < pair_.send_depth() && batch.has_room(); ++seen) {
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
      throw receive_failure(completion.status);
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
  const bool received = std::exchange(just_received_, false);
  if (sends_.has_advanced()) {
    return ZAP_TP_ALIVE | ZAP_TP_ADVANCED;
  }
  return received ? ZAP_TP_ALIVE : 0;
}

void DataPath::on_message(Bytes bytes) {
  const Message message = decode_message(bytes);
  const std::uint8_t feature = feature_for(message.type);
  if ((features_ & feature) != feature) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer used an extension that was not agreed");
  }
  ever_received_ = just_received_ = true;
  credits_ += message.credits;
  if (message.type == MessageType::kCreditUpdate) {
    return;
  }
  owed_ = static_cast<std::uint16_t>(std::min(owed_ + 1U, pair_.window()));
  if (feature == kProbeWords) {
    sends_.set_probe_word(message.address, message.key);
    return;
  }
  if (feature == kKeyLists) {
    key_lists_.add_keys(message.payload);
    return;
  }
  if (feature == kAtomics) {
    if (message.type == MessageType::kAtomicResponse) {
      atomics_.on_response(message);
    } else {
      atomics_.on_request(message);
    }
    return;
  }
  const bool plain = message.type == MessageType::kSend || message.type == MessageType::kSendMapped;
  if (!plain) {
    sends_.note_remote_key(message.key);
  }
  const std::uint64_t flags = ((message.access & kAdapterAtomics) != 0 ? kTakesAdapterAtomics : 0) |
                              (!plain && key_lists_.complete(message) ? kHasKeyList : 0);
  const zap_notice notice{
      sizeof notice,          plain ? ZAP_EVENT_RECV_COMPLETE : ZAP_EVENT_RENDEZVOUS,
      message.payload.data(), message.payload.size(),
      message.key | flags,    message.address,
      message.length,         offered_access(message.access, (features_ & kAtomics) != 0)};
  zap_tp_notify(link_, &notice);
}

}  // namespace libzap::rdma
