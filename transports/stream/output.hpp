#pragma once

#include <array>
#include <memory>

#include "transports/stream/block.hpp"
#include "transports/stream/frame.hpp"
#include "transports/stream/pipe.hpp"
#include "transports/stream/zero_copy_payload.hpp"

namespace libzap::stream {

// One batch of frames on its way into the pipe: heads and small payloads copied into a block, with
// large payloads lent in between.
class Output {
 public:
  [[nodiscard]] bool empty() const { return written_ == added_; }

  // Whether one more frame, of any size, can be added.
  [[nodiscard]] bool has_room() const {
    return used_ + kLongestHead + kLongestCopy <= kBlockSize && insert_count_ < kMostInserts &&
           added_ - written_ < kMostBytes;
  }

  // `map` holds the payload and is pinned, or is null: then the payload must last until it has
  // been written. False, with nothing added, if the map is being unmapped.
  bool add(const Frame& frame, Bytes payload = {}, zap_map_t map = nullptr);

  // The same for bytes that are already framed.
  void add_framed(Bytes bytes);

  // Makes one write, and returns its size.
  std::size_t write_to(Pipe& pipe);

  void discard();

  // Positions in the whole stream.
  [[nodiscard]] std::uint64_t added() const { return added_; }
  [[nodiscard]] std::uint64_t written() const { return written_; }

 private:
  static constexpr std::size_t kLongestCopy = 8 * kKiB;
  static constexpr std::size_t kMostInserts = 32;
  static constexpr std::size_t kMostBytes = kMiB;

  struct Insert {
    std::size_t offset = 0;  // the place in the block at which it comes
    std::size_t left = 0;
    ZeroCopyPayload payload;
  };

  bool add_after_head(std::size_t head, Bytes payload, zap_map_t map);
  void advance(std::size_t count);

  Block block_;
  std::size_t used_ = 0;
  std::size_t sent_ = 0;
  std::unique_ptr<std::array<Insert, kMostInserts>> inserts_;  // only once a payload was large
  std::size_t insert_count_ = 0;
  std::size_t inserts_sent_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t written_ = 0;
};

}  // namespace libzap::stream
