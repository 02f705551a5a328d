// What the benchmark's client and server agree on.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "support/bytes.hpp"
#include "tools/bench/access_token.hpp"

namespace libzap::bench {

enum class Op : std::uint8_t { kRead, kWrite, kSend, kFetchAdd, kRpc };

// One connection's work. Each of `window` slots has one operation of `size` bytes under way.
struct Workload {
  static constexpr std::uint64_t kMaxWindow = 65536;
  static constexpr std::uint64_t kMaxBytes = 4096 * kMiB;  // in all slots

  // Successive operations of a slot start at different places within this, so that bytes left from
  // the one before never pass for the new ones.
  static constexpr std::size_t kShiftRange = 4096;

  Op op = Op::kRead;
  std::uint64_t size = 64;
  std::uint64_t window = 1;
  AccessToken token{};

  // Throws Failure if it is over a limit.
  void check() const;
  [[nodiscard]] std::size_t slots_size() const { return size * window; }
  [[nodiscard]] std::size_t pattern_size() const { return slots_size() + kShiftRange; }

  // As connect data. Decoding throws Failure.
  [[nodiscard]] std::vector<unsigned char> encode() const;
  static Workload decode(Bytes bytes);
};

// The method that returns its argument, for clients that need no ticket, and the server's window.
constexpr std::uint32_t kEchoMethod = 1;
constexpr std::size_t kMaxRpcWindow = 1024;

// The same bytes on every host. None equals the one 64 before it.
void fill_with_pattern(MutableBytes bytes);

}  // namespace libzap::bench
