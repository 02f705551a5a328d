#pragma once

#include <array>
#include <memory>

#include "transports/stream/block.hpp"
#include "transports/stream/frame.hpp"
#include "transports/stream/pipe.hpp"
#include "transports/stream/zero_copy_payload.hpp"

namespace libzap::stream {

// One batch of frames on its way into the pipe. Heads and small payloads are copied into a block,
// and large payloads are written in between from where they lie. A Sender owns it, and uses it
// under the link's lock.
class Output {
 public:
  [[nodiscard]] bool empty() const { return written_ == added_; }

  // Returns whether one more frame, of any size, can be added.
  [[nodiscard]] bool has_room() const {
    return used_ + kLongestHead + kLongestCopy <= kBlockSize && insert_count_ < kMostInserts &&
           added_ - written_ < kMostBytes;
  }

  // Adds a frame. `map` holds the payload and is pinned; if it is null, the payload must last until
  // it has been written. Returns false, and adds nothing, if the map is being unmapped.
  bool add(const Frame& frame, Bytes payload = {}, zap_map_t map = nullptr);

  // Adds bytes that are already framed. They must last until they have been written.
  void add_framed(Bytes bytes);

  // Writes to the pipe once, and returns how many bytes it took.
  std::size_t write_to(Pipe& pipe);

  void discard();

  // These count the bytes that have been added and written since the stream began.
  [[nodiscard]] std::uint64_t added() const { return added_; }
  [[nodiscard]] std::uint64_t written() const { return written_; }

 private:
  static constexpr std::size_t kLongestCopy = 8 * kKiB;
  static constexpr std::size_t kMostInserts = 32;
  static constexpr std::size_t kMostBytes = kMiB;

  struct Insert {
    std::size_t offset = 0;  // where in the block the payload belongs
    std::size_t left = 0;
    ZeroCopyPayload payload;
  };

  bool add_after_head(std::size_t head, Bytes payload, zap_map_t map);
  void advance(std::size_t count);

  Block block_;
  std::size_t used_ = 0;
  std::size_t sent_ = 0;
  // Allocated for the first large payload.
  std::unique_ptr<std::array<Insert, kMostInserts>> inserts_;
  std::size_t insert_count_ = 0;
  std::size_t inserts_sent_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t written_ = 0;
};

}  // namespace libzap::stream
