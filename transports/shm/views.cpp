#include "transports/shm/views.hpp"

#include <algorithm>

#include "transports/stream/bypass.hpp"

namespace libzap::shm {
namespace {

// A turn copies this much. Then the owner can withdraw a map, and other connections are served.
constexpr std::size_t kBytesPerTurn = 4 * kMiB;

std::uint64_t& bytes_copied(zap_op& op) { return op.scratch[1]; }

// Carries out an atomic, or copies up to `budget` more bytes of `op`. Returns how many bytes it has
// moved.
std::size_t advance(zap_op& op, View& view, std::size_t budget) {
  const std::uint64_t offset = op.remote_address - view.offer().address;
  unsigned char* theirs = view.start + offset;
  const std::size_t done = bytes_copied(op);
  const std::size_t piece =
      op.kind == ZAP_OP_ATOMIC ? op.length : std::min(op.length - done, budget);
  view.populate_pages(offset + done, piece);
  if (op.kind == ZAP_OP_ATOMIC) {
    carry_out(atomic_of(op), *reinterpret_cast<std::uint64_t*>(theirs));
  } else if (op.kind == ZAP_OP_READ) {
    copy_to(op.data + done, {theirs + done, piece});
  } else {
    copy_to(theirs + done, {op.data + done, piece});
  }
  std::atomic_thread_fence(std::memory_order_acq_rel);  // operations take effect in order
  bytes_copied(op) += piece;
  return piece;
}

}  // namespace

void Views::watch_owner(const Fd& liveness_page) {
  try {
    if (!owner_) {
      owner_.emplace(liveness_page);
    }
  } catch (const Failure& failure) {
    log(ZAP_LOG_INFO, "a peer's maps are reached through the rings: {}",
        liveness_page ? failure.what() : describe_errno(EMFILE));
  }
}

void Views::add(const Packet& offer, const Fd& memory) {
  if (offer.slot >= kOfferSlots || offer.key == 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer made a malformed offer of memory");
  }
  slots_.resize(std::max<std::size_t>(slots_.size(), offer.slot + 1));
  slots_[offer.slot].reset();
  drop_withdrawn();
  if (!owner_ || segment_.theirs().offered[offer.slot] != offer.key) {
    return;
  }
  try {
    slots_[offer.slot] = std::make_unique<View>(offer, memory, segment_, *owner_);
  } catch (const Failure& failure) {
    log(ZAP_LOG_INFO, "a peer's map is reached through the rings: {}",
        memory ? failure.what() : describe_errno(EMFILE));
  }
}

void Views::drop_withdrawn() {
  const std::uint32_t withdrawals = segment_.theirs().withdrawals;
  if (std::exchange(withdrawals_seen_, withdrawals) == withdrawals) {
    return;
  }
  for (auto& view : slots_) {
    if (view && !view->is_offered()) {
      view.reset();
    }
  }
}

View* Views::view_with_key(const zap_op& op) const {
  const std::uint32_t slot = stream::ticket_of(op) - 1;
  View* view = slot < slots_.size() ? slots_[slot].get() : nullptr;
  return view != nullptr && view->offer().key == stream::key_of(op) ? view : nullptr;
}

View* Views::find(std::uint64_t key, std::uint64_t length) const {
  zap_op whole{};
  whole.remote_key = key;
  View* view = view_with_key(whole);
  if (view == nullptr || view->offer().length != length) {
    return nullptr;
  }
  segment_.ours().has_lanes = 1;
  return view;
}

bool Views::reaches(const zap_op& op) const {
  const View* view = view_with_key(op);
  return view != nullptr && view->fits(op);
}

unsigned Views::take(OpChain& ops) {
  std::atomic<std::uint32_t>& copying = segment_.ours().copying;
  std::size_t budget = kBytesPerTurn;
  unsigned outcome = 0;
  while (budget > 0 && !ops.empty() && reaches(*ops.front())) {
    View& view = *view_with_key(*ops.front());
    copying = view.offer().key;
    // The operation then goes as a request, which fails in its turn.
    if (!view.is_offered() || !view.owner_waits()) {
      slots_[view.offer().slot].reset();
      break;
    }
    outcome = ZAP_TP_ALIVE | ZAP_TP_ADVANCED;
    budget = take_run(ops, view, budget);
  }
  copying.store(0, std::memory_order_release);
  return outcome | (budget == 0 && !ops.empty() ? unsigned{ZAP_TP_AGAIN} : 0U);
}

// Takes the operations at the front that are between the same two maps, and returns what is left of
// the budget.
[[gnu::flatten]] std::size_t Views::take_run(OpChain& ops, View& view, std::size_t budget) {
  zap_op* op = ops.front();
  const std::uint64_t key = op->remote_key;
  Pin pin;
  if (op->map != nullptr && !pin.take(op->map)) {
    zap_tp_complete(link_, ops.pop(), ZAP_ERR_MAPPING);
    return budget;
  }
  std::size_t touched = 0;
  do {
    budget -= std::min(budget, advance(*op, view, budget));
    ++touched;
    op = op->next;
  } while (budget > 0 && op != nullptr && op->remote_key == key && op->map == pin.map() &&
           view.fits(*op));

  // This process may have been suspended in the middle. Either the owner sees all of the copies
  // before it moves or saves the memory, or this side sees that it has not waited for them.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const bool in_time = view.owner_waits();
  for (; touched > 0 && (!in_time || bytes_copied(*ops.front()) == ops.front()->length);
       --touched) {
    zap_tp_complete(link_, ops.pop(), in_time ? ZAP_ERR_OK : ZAP_ERR_FLUSH);
  }
  return budget;
}

}  // namespace libzap::shm
