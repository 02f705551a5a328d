// Reads, writes and atomics that a coroutine can await. The caller's buffer needs no map.
#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// `kind` is ZAP_OP_READ or ZAP_OP_WRITE.
Task<> transfer(RemoteMemory& remote, zap_op_kind kind, std::uint64_t offset, Bytes local);

// Returns the word's previous value.
Task<std::uint64_t> atomic_on(RemoteMemory& remote, std::uint64_t offset, const zap_atomic& change);

}  // namespace libzap::region
