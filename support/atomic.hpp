#pragma once

#include <zap/transport.h>

#include <atomic>
#include <cstdint>

namespace libzap {

inline zap_atomic& atomic_of(const zap_op& op) { return *reinterpret_cast<zap_atomic*>(op.data); }

// Performs the operation on an aligned word, with this processor's atomic instructions.
inline void carry_out(zap_atomic& atomic, std::uint64_t& word) {
  const std::atomic_ref<std::uint64_t> shared(word);
  if (atomic.kind == ZAP_ATOMIC_SWAP) {
    atomic.previous = atomic.expected;
    shared.compare_exchange_strong(atomic.previous, atomic.operand);
  } else {
    atomic.previous = shared.fetch_add(atomic.operand);
  }
}

}  // namespace libzap
