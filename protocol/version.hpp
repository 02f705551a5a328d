// How a version is described in memory, for peers that read it one-sidedly. An adapter places
// bytes in any order, so a reader believes only what matches a checksum.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "protocol/blocks.hpp"

namespace libzap::region {

// Unix time by the coarse clock, which never takes a system call. It is never 0.
std::uint64_t unix_ms();

struct Version {
  static constexpr std::size_t kPackedSize = 64;
  static constexpr std::uint64_t kStale = 1;     // as ZAP_REGION_VERSION_STALE
  static constexpr std::uint64_t kUpdating = 2;  // a producer has begun the next one

  // In the head of a replicated region, the flags from this bit up are its primary's *term*: a
  // random number for as long as that member stays the primary. In any other member's head it is 0.
  static constexpr unsigned kTermShift = 8;

  std::uint64_t generation = 0;
  std::uint64_t length = 0;
  std::uint64_t checksum = 0;
  std::uint64_t time_ms = 0;  // of its first commit, wherever that was
  std::uint64_t flags = 0;
  std::uint64_t slot = 0;
  std::uint64_t branch = 0;  // as in Position

  static auto fields(auto& self) {
    return std::tie(self.generation, self.length, self.checksum, self.time_ms, self.flags,
                    self.slot, self.branch);
  }

  void pack(unsigned char* place) const;
  static std::optional<Version> unpack(const unsigned char* copy);  // nothing if it is torn

  // `clock_ms` is the present time, by the clock that gave `time_ms`.
  [[nodiscard]] double age_in_seconds(std::uint64_t clock_ms) const {
    return static_cast<double>(std::max(clock_ms, time_ms) - time_ms) / 1000;
  }

  // Compares the values, whatever generation each daemon on the way has given them.
  [[nodiscard]] bool is_same_as(const Version& other) const {
    return length == other.length && checksum == other.checksum && time_ms == other.time_ms;
  }
};

// What a producer shares besides its buffer. If the daemon cannot catch the buffer at rest, it
// changes the word at kAskedAt, and the next commit leaves a copy.
struct ControlBlock {
  static constexpr std::size_t kLiveAt = 0;
  static constexpr std::size_t kCopiedAt = Version::kPackedSize;
  static constexpr std::size_t kAskedAt = 2 * Version::kPackedSize;
  static constexpr std::size_t kLiveListAt = 3 * Version::kPackedSize;

  // `capacity` is the size of the buffer.
  explicit ControlBlock(std::uint64_t capacity)
      : copied_list_at(kLiveListAt + blocks_in(capacity) * sizeof(Hash)),
        copy_at(copied_list_at + blocks_in(capacity) * sizeof(Hash)) {}

  std::size_t copied_list_at;
  std::size_t copy_at;
};

}  // namespace libzap::region
