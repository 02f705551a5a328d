#pragma once

#include <sys/mman.h>

#include <string>
#include <string_view>

#include "test/harness/peer.hpp"

namespace libzap::test {

constexpr auto kReadWrite = static_cast<zap_access_t>(unsigned{ZAP_ACCESS_READ} | ZAP_ACCESS_WRITE);

// Bytes that differ with `seed`, and from place to place.
inline std::string noise(std::size_t size, unsigned seed = 1) {
  std::string bytes(size, 0);
  std::uint64_t state = seed;
  for (std::size_t at = 0; at < size; at += sizeof state) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const std::uint64_t word = state ^ (state >> 32);
    __builtin_memcpy(&bytes[at], &word, std::min(sizeof word, size - at));
  }
  return bytes;
}

// Pages of their own, so that any touch after their end is a crash, and a map of them.
class Memory : Immovable {
 public:
  static inline bool allocates = false;  // whether new ones come from zap_alloc()

  explicit Memory(std::size_t size, zap_access_t access = kReadWrite)
      : size_(size), allocated_(allocates && size > 0) {
    void* pages = nullptr;
    if (allocated_) {
      must(zap_alloc(&pages, size));
    } else {
      pages = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    data_ = static_cast<char*>(pages);
    must(zap_map(&map_, data_, size, access));
  }
  explicit Memory(std::string_view content, zap_access_t access = kReadWrite)
      : Memory(content.size(), access) {
    content.copy(data_, size_);
  }
  ~Memory() {
    unmap();
    if (allocated_) {
      zap_dealloc(data_);
    } else {
      munmap(data_, size_ + 1);
    }
  }

  void unmap() {
    if (map_ != nullptr) {
      zap_unmap(std::exchange(map_, nullptr));
    }
  }

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] zap_map_t map() const { return map_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }

 private:
  std::size_t size_;
  bool allocated_;
  char* data_;
  zap_map_t map_ = nullptr;
};

// The same from zap_alloc().
inline std::unique_ptr<Memory> allocated(std::string_view content,
                                         zap_access_t access = kReadWrite) {
  const bool before = std::exchange(Memory::allocates, true);
  auto memory = std::make_unique<Memory>(content, access);
  Memory::allocates = before;
  return memory;
}

// A peer's map, as its user sees it. Offsets are into the remote map.
struct Remote {
  zap_ep_t ep;
  std::shared_ptr<struct zap_map> map;

  [[nodiscard]] char* at(std::size_t offset) const { return zap_map_addr(map.get()) + offset; }

  zap_err_t read(const Memory& into, std::size_t offset = 0, void* context = nullptr) const {
    return zap_read(ep, map.get(), at(offset), into.map(), into.data(), into.size(), context);
  }
  zap_err_t fetch_add(std::size_t offset, std::uint64_t addend, void* context = nullptr) const {
    return zap_fetch_add(ep, map.get(), at(offset), addend, context);
  }
  [[nodiscard]] zap_err_t compare_swap(std::size_t offset, std::uint64_t expected,
                                       std::uint64_t desired) const {
    return zap_compare_swap(ep, map.get(), at(offset), expected, desired, nullptr);
  }
  zap_err_t write(const Memory& from, std::size_t offset = 0, void* context = nullptr) const {
    return zap_write(ep, from.map(), from.data(), map.get(), at(offset), from.size(), context);
  }
};

// The passive side shares `memory` with the active one.
inline Remote share(const Pair& pair, const Memory& memory) {
  must(zap_share(pair.passive->ep(), memory.map(), nullptr, 0));
  return {pair.active->ep(), pair.active->skip_to(ZAP_EVENT_RENDEZVOUS).map};
}

}  // namespace libzap::test
