// One transfer over all of a client's rails.
#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// Its pieces take effect in no order, so a write whose ranges overlap is never striped.
bool should_stripe(Rails& rails, zap_op_kind kind, const Ranges& ranges);

struct Striped {
  zap_op_kind kind = ZAP_OP_READ;
  Map* map = nullptr;  // of an asynchronous operation, whose turn has come; or null
  const std::function<void(std::size_t)>* on_arrival = nullptr;  // as in read_blocks()
};

Task<> stripe(RemoteMemory& remote, const Ranges& ranges, Striped how);

}  // namespace libzap::region
