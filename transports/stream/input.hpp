#pragma once

#include <array>
#include <optional>

#include "transports/stream/block.hpp"
#include "transports/stream/frame.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::stream {

// What has been read from the pipe and not yet parsed.
class Input {
 public:
  struct Received {
    std::size_t direct = 0;  // bytes that went straight to their destination
    std::size_t total = 0;
  };

  // Makes one read: into `direct` first, which is empty unless bytes() is. Nothing at the end of
  // the stream.
  std::optional<Received> read_from(Pipe& pipe, MutableBytes direct);

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  void consume(std::size_t count) { bytes_ = bytes_.subspan(count); }

  // Gives the block back, if no more than part of a head is left in it.
  void release_block();

 private:
  Block block_;
  Bytes bytes_;  // in the block, or else in stub_
  std::array<unsigned char, kLongestHead> partial_head_{};
};

}  // namespace libzap::stream
