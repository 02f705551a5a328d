// Reads, writes and atomics that a coroutine waits for, on memory that the caller has not mapped.
#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// `kind` is ZAP_OP_READ or ZAP_OP_WRITE.
Task<> transfer(RemoteMemory& remote, zap_op_kind kind, std::uint64_t offset, Bytes local);

// Returns the word's previous value.
Task<std::uint64_t> change_word(RemoteMemory& remote, std::uint64_t offset,
                                const zap_atomic& change);

}  // namespace libzap::region
