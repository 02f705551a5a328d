#pragma once

#include <zap/transport.h>

#include <memory>

#include "support/buffer.hpp"
#include "support/chain.hpp"

namespace libzap {

// What starts afresh with each use of an item, beside its zap_op.
struct ItemState {
  zap_event_type_t event = ZAP_EVENT_LAST;  // a share has none, and keeps this
  zap_err_t status = ZAP_ERR_OK;
  bool done = false;
  bool for_overlay = false;
  bool retains_map = false;
  bool batch_continues = false;  // it has no event, and passes a failure on to the next operation
  bool caller_polls = false;     // its submitter is going to call Connection::poll_until()
  void* context = nullptr;
  std::size_t queued_bytes = 0;  // what it counts towards ZAP_QUEUE_MAX
};

// An operation on its way to its completion, or something from the peer on its way to a callback.
// Operations are spent in order, so of a run of them on one local map only the last retains it. A
// RENDEZVOUS owns its remote map until it is delivered.
struct Item : zap_op, ItemState {
  Item* next_item = nullptr;
  Buffer buffer;

  unsigned char* room_for(std::size_t size);
  void copy_in(Bytes bytes, Bytes more = {});

  // The memory that it needs for a copy, so that even empty messages add up.
  [[nodiscard]] std::size_t footprint() const;
};

// A thread's spare items. It allocates and locks only once for many. It has no destructor, so that
// it still works in an exit handler.
class ItemPool {
 public:
  // Not inlined, or the compiler would look up the thread's storage again at each use.
  [[gnu::noinline]] static ItemPool& of_this_thread();

  Item* take();
  void give(Item* item) noexcept;

 private:
  Item* pop();
  void push(Item* item);
  [[gnu::noinline]] void empty_when_thread_ends();
  [[gnu::noinline]] void refill();
  [[gnu::noinline]] void spill();

  Item* head_ = nullptr;
  std::size_t size_ = 0;
  bool will_be_emptied_ = false;
};

struct Recycle {
  void operator()(Item* item) const noexcept { ItemPool::of_this_thread().give(item); }
};

using ItemPtr = std::unique_ptr<Item, Recycle>;
using ItemChain = Chain<Item, &Item::next_item>;

inline ItemPtr new_item() { return ItemPtr(ItemPool::of_this_thread().take()); }

}  // namespace libzap
