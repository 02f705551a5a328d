#include "cli/buffer.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <span>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap::cli {
namespace {

Mapping allocate_private_pages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const int error = errno;
    throw Failure(ZAP_ERR_RESOURCE, "cannot allocate {}: {}", format_size(size),
                  describe_errno(error));
  }
  return {pages, size};
}

}  // namespace

Buffer::Buffer(std::size_t size, Access access)
    : pages_(allocate_private_pages(size)), map_(std::as_writable_bytes(bytes()), access) {}

}  // namespace libzap::cli
