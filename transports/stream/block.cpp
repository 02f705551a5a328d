#include "transports/stream/block.hpp"

#include <utility>

namespace libzap::stream {
namespace {

// One thread's unused blocks. The struct has no destructor, so that it still works in an exit
// handler.
struct Spares {
  std::array<BlockBytes*, 4> blocks;
  std::size_t count;
  bool will_be_freed;
};

thread_local Spares spares;

void free_spares_when_thread_ends() {
  struct Emptier {
    ~Emptier() {
      while (spares.count > 0) {
        delete spares.blocks[--spares.count];
      }
    }
  };
  static thread_local const Emptier emptier;
}

}  // namespace

Block borrow_block() {
  Spares& mine = spares;
  return Block(mine.count > 0 ? mine.blocks[--mine.count] : new BlockBytes);
}

void ReturnBlock::operator()(BlockBytes* block) const noexcept {
  Spares& mine = spares;
  if (!std::exchange(mine.will_be_freed, true)) {
    free_spares_when_thread_ends();
  }
  if (mine.count < mine.blocks.size()) {
    mine.blocks[mine.count++] = block;
  } else {
    delete block;
  }
}

}  // namespace libzap::stream
