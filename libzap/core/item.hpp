#pragma once

#include <zap/transport.h>

#include <memory>

#include "support/buffer.hpp"
#include "support/chain.hpp"

namespace libzap {

// An operation on its way to its completion, or something from the peer on its way to a callback.
// An operation holds its local map; a RENDEZVOUS owns its remote one until it is delivered.
struct Item : zap_op {
  Item* next_item = nullptr;
  zap_event_type_t event = ZAP_EVENT_LAST;  // a share has none, and keeps this
  zap_err_t status = ZAP_ERR_OK;
  bool done = false;
  bool for_overlay = false;
  void* context = nullptr;
  std::size_t queued_bytes = 0;  // what it counts towards ZAP_QUEUE_MAX
  Buffer buffer;

  unsigned char* room_for(std::size_t size);
  void copy_in(Bytes bytes, Bytes more = {});

  // The memory that it needs for a copy, so that even empty messages add up.
  [[nodiscard]] std::size_t footprint() const;
};

struct Recycle {
  void operator()(Item* item) const noexcept;
};

using ItemPtr = std::unique_ptr<Item, Recycle>;
using ItemChain = Chain<Item, &Item::next_item>;

// From this thread's pool, which allocates and locks only once for many items.
ItemPtr new_item();

}  // namespace libzap
