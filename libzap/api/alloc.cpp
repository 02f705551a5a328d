// zap_alloc(3), and how a plugin gets at that memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zap/ext.h>

#include <map>

#include "libzap/core/base/error.hpp"
#include "libzap/core/memory/map.hpp"
#include "support/host_memory.hpp"
#include "support/shared_memory.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

// The kernel frees its pages once no process has them mapped, so a peer never sees them change.
struct Allocation : Immovable {
  Allocation(Fd its_memory, std::size_t size)
      : memory(std::move(its_memory)), mapping(memory, size, true) {}

  Fd memory;
  Mapping mapping;
  std::size_t huge_bytes = 0;
};

// By address, under process_mutex().
using Allocations = std::map<std::uint64_t, std::unique_ptr<Allocation>>;

// The kernel does not refuse shared memory that it lacks: it kills a process to make room.
void check_available(std::size_t size) {
  if (const std::uint64_t available = available_memory(); size > available) {
    throw Failure(ZAP_ERR_RESOURCE, "there are only {} MiB available", available / kMiB);
  }
}

void reserve(const Allocation& allocation) {
  constexpr std::size_t kStep = 2 * kMiB;  // a signal undoes the call that it interrupts
  const std::size_t size = allocation.mapping.size();
  for (std::size_t done = 0; done < size;) {
    const std::size_t step = std::min(kStep, size - done);
    if (fallocate(allocation.memory.get(), 0, static_cast<off_t>(done), static_cast<off_t>(step)) ==
        0) {
      done += step;
    } else if (errno != EINTR) {
      throw system_failure("");
    }
  }
}

// Puts a huge page at `start` if the kernel will. A kernel that is set to use them for shared
// memory does so at the first fault, and any since Linux 6.1 does so on request.
bool make_huge_page(unsigned char* start) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, which the C library may lack
  const auto page = static_cast<std::size_t>(getpagesize());
  madvise(start, page, MADV_POPULATE_WRITE);
  madvise(start, kHugePageSize, kCollapse);
  unsigned char last_page = 0;
  return mincore(start + kHugePageSize - page, page, &last_page) == 0 && (last_page & 1) != 0;
}

// A failure can mean a long search for free memory, so it gives up after a few in a row.
void use_huge_pages(Allocation& allocation) {
  constexpr unsigned kMostFailures = 4;
  const Mapping& mapping = allocation.mapping;
  madvise(mapping.data(), mapping.size(), MADV_HUGEPAGE);
  unsigned failures = 0;
  for (std::size_t at = 0; at + kHugePageSize <= mapping.size() && failures < kMostFailures;
       at += kHugePageSize) {
    const bool made = make_huge_page(mapping.data() + at);
    failures = made ? 0 : failures + 1;
    allocation.huge_bytes += made ? kHugePageSize : 0;
  }
}

void* keep(std::unique_ptr<Allocation> allocation) {
  void* start = allocation->mapping.data();
  const std::lock_guard lock(process_mutex());
  immortal<Allocations>().emplace(address_of(start), std::move(allocation));
  return start;
}

void* adopt(Fd memory) {
  struct stat file{};
  if (fstat(memory.get(), &file) != 0 || fcntl(memory.get(), F_SETFD, FD_CLOEXEC) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "cannot adopt memory: {}", describe_errno(errno));
  }
  const auto size = static_cast<std::size_t>(file.st_size);
  auto allocation = std::make_unique<Allocation>(std::move(memory), size);
  if (size >= kHugePageSize) {
    madvise(allocation->mapping.data(), size, MADV_HUGEPAGE);
  }
  return keep(std::move(allocation));
}

void* allocate(std::size_t size) {
  if (size == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the length must be at least 1");
  }
  if (size > kMiB) {
    check_available(size);
  }
  auto allocation = std::make_unique<Allocation>(create_sealed_memory("zap-alloc", size), size);
  if (size >= kHugePageSize) {
    use_huge_pages(*allocation);
  }
  reserve(*allocation);
  return keep(std::move(allocation));
}

Fd open_memory(const Map& map) {
  const std::lock_guard lock(process_mutex());
  const auto found = immortal<Allocations>().find(map.address());
  // A descriptor opens all of the memory, and a mapping can always be read.
  if (found == immortal<Allocations>().end() || found->second->mapping.size() != map.length() ||
      !map.allows(ZAP_ACCESS_READ)) {
    return {};
  }
  const Fd& memory = found->second->memory;
  return map.allows(ZAP_ACCESS_WRITE) ? Fd(fcntl(memory.get(), F_DUPFD_CLOEXEC, 0))
                                      : reopen_read_only(memory);
}

}  // namespace
}  // namespace libzap

using namespace libzap;

zap_err_t zap_alloc(void** out, size_t len) {
  return guarded([&] {
    *required(out, "the place for the memory") = nullptr;
    try {
      *out = allocate(len);
    } catch (const Failure& failure) {
      throw Failure(failure.status(), "cannot allocate {}: {}", format_size(len), failure.what());
    }
  });
}

zap_err_t zap_dealloc(void* memory) {
  return guarded([&] {
    std::unique_lock lock(process_mutex());
    const auto allocation = immortal<Allocations>().extract(address_of(memory));
    lock.unlock();
    if (!allocation && memory != nullptr) {
      throw Failure(ZAP_ERR_PARAMETER, "{:#x} is not what zap_alloc() gave", address_of(memory));
    }
  });
}

size_t zap_huge_bytes(const void* memory) {
  std::size_t bytes = 0;
  guarded([&] {
    const std::lock_guard lock(process_mutex());
    const auto found = immortal<Allocations>().find(address_of(memory));
    bytes = found == immortal<Allocations>().end() ? 0 : found->second->huge_bytes;
  });
  return bytes;
}

int zap_alloc_descriptor(const void* memory) {
  int descriptor = -1;
  guarded([&] {
    const std::lock_guard lock(process_mutex());
    const auto found = immortal<Allocations>().find(address_of(memory));
    descriptor = found == immortal<Allocations>().end() ? -1 : found->second->memory.get();
  });
  return descriptor;
}

zap_err_t zap_alloc_adopt(void** out, int descriptor) {
  return guarded([&] {
    Fd memory(descriptor);
    *required(out, "the place for the memory") = nullptr;
    *out = adopt(std::move(memory));
  });
}

int zap_tp_open_memory(zap_map_t map) {
  int memory = -1;
  guarded([&] { memory = open_memory(map_of(map)).release(); });
  return memory;
}
