// Memory that is passed between processes as a descriptor. All of this throws Failure.
#pragma once

#include <memory>

#include "support/bytes.hpp"
#include "support/fd.hpp"

namespace libzap {

// A memfd whose size can never change, and that no other user can open again with more rights.
Fd create_sealed_memory(const char* name, std::size_t size);

// A descriptor of the same memory that cannot write it. It is empty, with errno set, on failure.
Fd reopen_read_only(const Fd& memory);

// Owns a shared mapping.
class Mapping {
 public:
  Mapping() = default;

  // Refuses a descriptor whose holder could make an access raise SIGBUS.
  Mapping(const Fd& memory, std::size_t size, bool writable);

  // Takes over what mmap() gave, or null.
  Mapping(void* start, std::size_t size)
      : pages_(static_cast<unsigned char*>(start), Unmap{size}) {}

  // Shows the pages of `other`, which has the same size, at this address. No thread sees a gap.
  void replace_pages(Mapping other);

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
