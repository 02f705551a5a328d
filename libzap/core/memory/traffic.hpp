#pragma once

#include <zap/ext.h>

#include <atomic>

namespace libzap {

// The bytes that one connection has served. One thread at a time adds, and any may read.
class Traffic {
 public:
  void add(const zap_traffic& more) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    read_.store(read_.load(kRelaxed) + more.read_bytes, kRelaxed);
    written_.store(written_.load(kRelaxed) + more.written_bytes, kRelaxed);
  }
  [[nodiscard]] zap_traffic total() const { return {read_, written_}; }

 private:
  std::atomic<std::uint64_t> read_ = 0;
  std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace libzap
