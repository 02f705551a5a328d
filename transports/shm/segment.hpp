// The memory that the two ends of a connection share. docs/wire.md has the layout.
//
// The peer can change any of it at any time. So each side keeps its own indices to itself, checks
// what it reads here, and copies bytes out before it looks at them.
#pragma once

#include <zap/transport.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "support/shared_memory.hpp"

namespace libzap::shm {

constexpr std::size_t kRingSize = 256 * kKiB;
constexpr std::size_t kOfferSlots = 1024;

// Bits of Half::asleep.
constexpr std::uint32_t kWakeForData = 1;
constexpr std::uint32_t kWakeForRoom = 2;

// The half of the segment in which one side publishes its bytes and its state.
struct Half {
  static constexpr std::size_t kApart = 128;  // processors fetch cache lines in pairs

  alignas(kApart) std::atomic<std::uint64_t> written;  // bytes put into `ring`, ever
  alignas(kApart) std::atomic<std::uint64_t> taken;    // bytes taken from the other side's
  alignas(kApart) std::atomic<std::uint32_t> asleep;   // the other side clears it, and rings
  alignas(kApart) std::atomic<std::uint32_t> copying;  // the key of the other's map in use, or 0
  std::atomic<std::uint32_t> has_lanes;                // 1 once `lanes` may be in use

  alignas(
      kApart) std::atomic<std::uint32_t> gave_up;  // 1 once it awaits none of the other's copies
  std::atomic<std::uint32_t> withdrawals;          // offers withdrawn, ever
  alignas(4 * kKiB) std::array<std::atomic<std::uint32_t>, kOfferSlots> offered;  // live keys
  std::array<unsigned char, kRingSize> ring;

  // Like `copying`, for the threads that write through a view by themselves.
  struct alignas(kApart) Lane {
    std::atomic<std::uint32_t> copying;
  };
  std::array<Lane, ZAP_TP_LANES> lanes;

  // Returns whether `matches` is true of a key that is in use.
  template <typename Matches>
  [[nodiscard]] bool is_copying(const Matches& matches) const {
    const auto in_lane = [&](const Lane& lane) { return matches(lane.copying.load()); };
    return matches(copying.load()) || (has_lanes != 0 && std::ranges::any_of(lanes, in_lane));
  }
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);
static_assert(sizeof(Half) == 24 * kKiB + kRingSize);

// A mapping of the segment. The RingPipe and its Offers share it, and any thread may use it.
class Segment {
 public:
  static constexpr std::size_t kSize = 2 * sizeof(Half);

  Segment(const Fd& memory, bool active) : mapping_(memory, kSize, true), active_(active) {}

  [[nodiscard]] Half& ours() const { return halves()[active_ ? 0 : 1]; }
  [[nodiscard]] Half& theirs() const { return halves()[active_ ? 1 : 0]; }

 private:
  [[nodiscard]] Half* halves() const { return reinterpret_cast<Half*>(mapping_.data()); }

  Mapping mapping_;
  bool active_;
};

}  // namespace libzap::shm
