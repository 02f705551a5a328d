// Memory that is passed between processes as a descriptor. Errors are thrown as Failure, unless a
// comment says otherwise.
#pragma once

#include <memory>

#include "support/bytes.hpp"
#include "support/fd.hpp"

namespace libzap {

constexpr std::size_t kHugePageSize = 2 * kMiB;

// Creates a memfd whose size can never change, and that no other user can open again with more
// rights.
Fd create_sealed_memory(const char* name, std::size_t size);

// Returns a read-only descriptor of the same memory. On failure, returns an empty Fd and sets
// errno.
Fd reopen_read_only(const Fd& memory);

// Owns pages from mmap(), and unmaps them when it is destroyed. Any thread may use the pages.
class Mapping {
 public:
  Mapping() = default;

  // Maps `memory` as shared. Refuses a descriptor whose holder could make an access raise SIGBUS.
  // A large mapping is aligned, so that it can use huge pages.
  Mapping(const Fd& memory, std::size_t size, bool writable);

  // A second mapping of the `memory` that this one has, or an empty one. It is read-only, but may
  // be made writable, as a write would go to a copy of the page.
  [[nodiscard]] Mapping private_twin(const Fd& memory) const noexcept;

  // Takes ownership of pages that mmap() returned. `start` may be null.
  Mapping(void* start, std::size_t size)
      : pages_(static_cast<unsigned char*>(start), Unmap{size}) {}

  // Moves the pages of `other`, which has the same size, to this mapping's address. No thread sees
  // the address unmapped meanwhile.
  void replace_pages(Mapping other);

  // Returns a second mapping of the same pages, with the same rights, or null. The caller owns it.
  [[nodiscard]] void* duplicate() const noexcept;

  // Unmaps the pages that lie wholly beyond `size` bytes.
  void shrink(std::size_t size);

  // Leaves the pages to the caller.
  [[nodiscard]] void* release() { return pages_.release(); }

  [[nodiscard]] unsigned char* data() const { return pages_.get(); }
  [[nodiscard]] std::size_t size() const { return pages_.get_deleter().size; }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(unsigned char* pages) const;
  };

  std::unique_ptr<unsigned char, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace libzap
