// Reads, writes and atomics that a coroutine can await. The caller's buffers need no map.
#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// A transfer that runs beside others on the caller's thread does not poll, as that holds them up.
enum class Company : bool { kAlone, kBesideOthers };

// `kind` is ZAP_OP_READ or ZAP_OP_WRITE.
Task<> transfer(RemoteMemory& remote, zap_op_kind kind, Ranges ranges,
                Company company = Company::kAlone);

inline Task<> transfer(RemoteMemory& remote, zap_op_kind kind, std::uint64_t offset, Bytes local) {
  return transfer(remote, kind, Ranges(offset, local));
}

// Reads ranges of at most a block each. It tells `on_arrival` of each one's index in turn, soon
// after the bytes have come, when they are likely to be in the processor's cache.
Task<> read_blocks(RemoteMemory& remote, std::span<const zap_range> ranges,
                   const std::function<void(std::size_t)>& on_arrival);

// Returns the word's previous value.
Task<std::uint64_t> atomic_on(RemoteMemory& remote, std::uint64_t offset, zap_atomic atomic);

// The failure of an atomic operation whose memory was taken back while it ran.
Failure atomic_in_doubt(const RemoteMemory& remote);

}  // namespace libzap::region
