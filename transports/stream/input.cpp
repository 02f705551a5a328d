#include "transports/stream/input.hpp"

#include <algorithm>

namespace libzap::stream {
namespace {

// A large payload is often followed by another, of which little should pass through the block.
constexpr std::size_t kLookahead = 4 * kKiB;

}  // namespace

std::optional<Input::Received> Input::read_from(Pipe& pipe, MutableBytes direct) {
  release_block();
  block_ = borrow_block();
  const std::size_t kept = bytes_.size();
  copy_to(block_->data(), bytes_);
  bytes_ = Bytes(*block_).first(kept);

  std::array parts{iovec{direct.data(), direct.size()},
                   iovec{block_->data() + kept, direct.empty() ? kBlockSize - kept : kLookahead}};
  const auto total = pipe.read(std::span(parts).subspan(direct.empty() ? 1 : 0));
  if (!total) {
    return std::nullopt;
  }
  const Received received{std::min(*total, direct.size()), *total};
  bytes_ = Bytes(*block_).first(kept + received.total - received.direct);
  return received;
}

void Input::release_block() {
  if (block_ && bytes_.size() <= partial_head_.size()) {
    copy_to(partial_head_.data(), bytes_);
    bytes_ = Bytes(partial_head_).first(bytes_.size());
    block_.reset();
  }
}

}  // namespace libzap::stream
