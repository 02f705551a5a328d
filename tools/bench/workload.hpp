// What the benchmark's client and server agree on.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "support/bytes.hpp"
#include "tools/bench/access_token.hpp"

namespace libzap::bench {

enum class Op : std::uint8_t { kRead, kWrite, kSend, kFetchAdd, kRpc };

// The work of one connection. Each of `window` slots has one operation of `size` bytes in flight.
struct Workload {
  static constexpr std::uint64_t kMaxWindow = 65536;
  static constexpr std::uint64_t kMaxBytes = 4096 * kMiB;  // This limits all the slots together.

  // Successive operations of a slot start at different offsets within this range, so that the bytes
  // left by one operation never pass for those of the next.
  static constexpr std::size_t kShiftRange = 4096;

  Op op = Op::kRead;
  std::uint64_t size = 64;
  std::uint64_t window = 1;
  AccessToken token{};

  // Throws Failure if the workload exceeds a limit.
  void check() const;
  [[nodiscard]] std::size_t slots_size() const { return size * window; }
  [[nodiscard]] std::size_t pattern_size() const { return slots_size() + kShiftRange; }

  // A client sends its workload as connect data. decode() throws Failure for data that is not a
  // valid workload.
  [[nodiscard]] std::vector<unsigned char> encode() const;
  static Workload decode(Bytes bytes);
};

// Clients that need no token call the echo, which returns its argument, under this number.
constexpr std::uint32_t kEchoMethod = 1;
constexpr std::size_t kMaxRpcWindow = 1024;

// Fills `bytes` with a pattern that is the same on every host. No byte equals the one 64 before it.
void fill_with_pattern(MutableBytes bytes);

}  // namespace libzap::bench
