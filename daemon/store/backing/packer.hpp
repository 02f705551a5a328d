#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "daemon/store/backing/kernel_quota.hpp"
#include "protocol/blocks.hpp"

namespace libzap::daemon {

class Backing;

// A small region's content on the heap. It is whole words, as a checkpoint reads those.
class Packed {
 public:
  explicit Packed(std::size_t size)
      : words_((size + sizeof(std::uint64_t) - 1) / sizeof(std::uint64_t)), size_(size) {}
  explicit Packed(Bytes content) : Packed(content.size()) { copy_to(room().data(), content); }

  [[nodiscard]] Bytes bytes() const { return bytes_at(words_.data(), size_); }
  [[nodiscard]] MutableBytes room() {
    return {reinterpret_cast<unsigned char*>(words_.data()), size_};
  }

 private:
  std::vector<std::uint64_t> words_;
  std::size_t size_;
};

using PackedPtr = std::shared_ptr<const Packed>;

// Memory that peers can reach costs a descriptor and a mapping. So a *small* region starts
// *packed*, on the heap, and gets such memory only when it is used. The packer limits how many have
// it, by packing those that were opened longest ago. The catalog owns it, on the main thread.
class Packer : Immovable {
 public:
  static constexpr bool is_small(std::uint64_t size) { return size <= region::kBlockSize; }

  // This comes before a backing is unpacked, and returns the purpose of its segments.
  KernelQuota::For make_room();

  // The packer knows a backing from its first note_use() until forget().
  void note_use(Backing& backing);
  void forget(const Backing& backing);

 private:
  std::list<Backing*> unpacked_;  // the least recently used first
  std::unordered_map<const Backing*, std::list<Backing*>::iterator> places_;
};

}  // namespace libzap::daemon
