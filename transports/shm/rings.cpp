#include "transports/shm/rings.hpp"

#include <algorithm>

#include "support/failure.hpp"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace libzap::shm {
namespace {

// Two ends in one process see an index at two addresses, so ThreadSanitizer has to be told that
// writing to a ring comes before reading from it.
#ifdef __SANITIZE_THREAD__
char any_ring;
void mark_write() { __tsan_release(&any_ring); }
void mark_read() { __tsan_acquire(&any_ring); }
#else
void mark_write() {}
void mark_read() {}
#endif

// Returns the peer's `index`. Throws Failure if it has fallen below `least` or grown beyond `most`.
std::uint64_t checked(std::uint64_t index, std::uint64_t least, std::uint64_t most) {
  if (index < least || index > most) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer has corrupted the shared ring");
  }
  return index;
}

// Calls `copy(in the parts, offset in the ring, length)` for up to `limit` bytes from `position`.
template <typename Copy>
std::size_t for_each_run(std::span<const iovec> parts, std::uint64_t position, std::size_t limit,
                         const Copy& copy) {
  std::size_t total = 0;
  for (const iovec& part : parts) {
    for (std::size_t done = 0; done < part.iov_len && total < limit;) {
      const std::size_t offset = (position + total) % kRingSize;
      const std::size_t run = std::min({part.iov_len - done, limit - total, kRingSize - offset});
      copy(static_cast<unsigned char*>(part.iov_base) + done, offset, run);
      done += run;
      total += run;
    }
  }
  return total;
}

}  // namespace

// This prefetches the next bytes while it loads the index, so that their cache misses overlap.
void Rings::poll_input() {
  constexpr std::size_t kLine = 64;
  __builtin_prefetch(&theirs_.ring[arrived_ % kRingSize]);
  __builtin_prefetch(&theirs_.ring[(arrived_ + kLine) % kRingSize]);
  __builtin_prefetch(&theirs_.ring[(arrived_ + 2 * kLine) % kRingSize]);
  arrived_ = checked(theirs_.written, arrived_, taken_ + kRingSize);
}

std::size_t Rings::read(std::span<const iovec> parts) {
  const auto copy = [&](unsigned char* to, std::size_t offset, std::size_t length) {
    std::memcpy(to, &theirs_.ring[offset], length);
  };
  const std::size_t count = for_each_run(parts, taken_, arrived_ - taken_, copy);
  if (count > 0) {
    mark_read();
    ours_.taken = taken_ += count;
  }
  return count;
}

void Rings::poll_room() { freed_ = checked(theirs_.taken, freed_, written_); }

bool Rings::has_room() {
  if (room() == 0) {
    poll_room();
  }
  return room() > 0;
}

std::size_t Rings::write(std::span<const iovec> parts) {
  std::size_t wanted = 0;
  for (const iovec& part : parts) {
    wanted += part.iov_len;
  }
  if (room() < wanted) {  // only then, as it takes the cache line from the peer
    poll_room();
  }
  const auto copy = [&](const unsigned char* from, std::size_t offset, std::size_t length) {
    std::memcpy(&ours_.ring[offset], from, length);
  };
  const std::size_t count = for_each_run(parts, written_, room(), copy);
  if (count > 0) {
    mark_write();
    ours_.written = written_ += count;
  }
  return count;
}

bool Rings::must_wake_peer(std::uint32_t reason) {
  return (theirs_.asleep & reason) != 0 && theirs_.asleep.exchange(0) != 0;
}

}  // namespace libzap::shm
