#include "support/shared_memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "support/failure.hpp"

namespace libzap {
namespace {

// Reserves addresses for a mapping to replace. The result is empty if there are none, and otherwise
// starts on a huge page's boundary, unless it is shorter than a huge page.
Mapping reserve_addresses(std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t slack = size < kHugePageSize || size > PTRDIFF_MAX ? 0 : kHugePageSize - page;
  void* wide = mmap(nullptr, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) {
    return {};
  }
  const std::size_t before = slack == 0 ? 0 : -address_of(wide) % kHugePageSize;
  unsigned char* start = static_cast<unsigned char*>(wide) + before;
  if (before > 0) {
    munmap(wide, before);
  }
  if (slack > before) {
    munmap(start + (size + page - 1) / page * page, slack - before);
  }
  return {start, size};
}

}  // namespace

Fd create_sealed_memory(const char* name, std::size_t size) {
  // Past this limit, ftruncate() raises a signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    throw Failure(ZAP_ERR_RESOURCE, "shared memory counts as a file; raise ulimit -f");
  }
  Fd memory(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // The mode is all that stops a reader from reopening its descriptor, writable, through /proc.
  if (!memory || fchmod(memory.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw system_failure("cannot create shared memory");
  }
  return memory;
}

Fd reopen_read_only(const Fd& memory) {
  return Fd(
      open(fmt::format("/proc/thread-self/fd/{}", memory.get()).c_str(), O_RDONLY | O_CLOEXEC));
}

Mapping::Mapping(const Fd& memory, std::size_t size, bool writable) {
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  struct statfs file_system{};
  struct stat file{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(memory.get(), &file_system) != 0 ||
      file_system.f_type != TMPFS_MAGIC || fstat(memory.get(), &file) != 0 ||
      std::cmp_less(file.st_size, size)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer's memory is not a sealed memfd of {} bytes", size);
  }
  *this = reserve_addresses(size);
  if (data() == nullptr || mmap(data(), size, writable ? PROT_READ | PROT_WRITE : PROT_READ,
                                MAP_SHARED | MAP_FIXED, memory.get(), 0) == MAP_FAILED) {
    throw system_failure("cannot map shared memory");
  }
}

Mapping Mapping::private_twin(const Fd& memory) const noexcept {
  Mapping place = reserve_addresses(size());
  const bool mapped = place.data() != nullptr &&
                      mmap(place.data(), size(), PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED,
                           memory.get(), 0) != MAP_FAILED;
  return mapped ? std::move(place) : Mapping();
}

void Mapping::shrink(std::size_t size) {
  if (size == 0) {
    pages_.reset();
  } else if (mremap(data(), this->size(), size, 0) == MAP_FAILED) {
    throw system_failure("cannot map shared memory");
  }
  pages_.get_deleter().size = size;
}

// From a length of 0, mremap() makes a second mapping.
void* Mapping::duplicate() const noexcept {
  Mapping place = reserve_addresses(size());
  const bool mapped =
      place.data() != nullptr &&
      mremap(data(), 0, size(), MREMAP_MAYMOVE | MREMAP_FIXED, place.data()) != MAP_FAILED;
  return mapped ? place.pages_.release() : nullptr;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the mapping shows
void Mapping::replace_pages(Mapping other) {
  if (mremap(other.data(), other.size(), size(), MREMAP_MAYMOVE | MREMAP_FIXED, data()) ==
      MAP_FAILED) {
    throw system_failure("cannot map shared memory");
  }
  std::ignore = other.pages_.release();
}

void Mapping::Unmap::operator()(unsigned char* pages) const { munmap(pages, size); }

}  // namespace libzap
