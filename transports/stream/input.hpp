#pragma once

#include <array>
#include <optional>

#include "transports/stream/block.hpp"
#include "transports/stream/frame.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::stream {

// Buffers the bytes that have been read from the pipe and not yet parsed. A Receiver owns it, and
// uses it under the link's lock.
class Input {
 public:
  struct Received {
    std::size_t direct = 0;  // bytes that went straight to their destination
    std::size_t total = 0;
  };

  // Reads from the pipe once, filling `direct` first. `direct` must be empty unless bytes() is.
  // Returns nothing at the end of the stream.
  std::optional<Received> read_from(Pipe& pipe, MutableBytes direct);

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  void consume(std::size_t count) { bytes_ = bytes_.subspan(count); }

  // Gives the block back, if no more than part of a head is left in it.
  void release_block();

 private:
  Block block_;
  Bytes bytes_;  // in the block, or else in partial_head_
  std::array<unsigned char, kLongestHead> partial_head_{};
};

}  // namespace libzap::stream
