#pragma once

#include <array>
#include <memory>

#include "support/bytes.hpp"

namespace libzap::stream {

// A block has room for one batch of frames. A connection borrows one from its thread only while
// bytes are in it, so an idle connection has none, and busy ones share memory that is already in
// the cache.
constexpr std::size_t kBlockSize = 64 * kKiB;
constexpr std::size_t kBulkBytes = kBlockSize / 2;  // in one read or write, for ZAP_TP_BULK
using BlockBytes = std::array<unsigned char, kBlockSize>;

struct ReturnBlock {
  void operator()(BlockBytes* block) const noexcept;
};

using Block = std::unique_ptr<BlockBytes, ReturnBlock>;

Block borrow_block();

}  // namespace libzap::stream
