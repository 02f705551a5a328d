#include "daemon/runtime/trimmer.hpp"

#include <malloc.h>

#include "support/bytes.hpp"

namespace libzap::daemon {

Trimmer::Trimmer(cli::MainLoop& loop) : timer_(loop, [this] { trim(); }) {
#ifdef __GLIBC__
  // Only free() shrinks the top of a thread's heap, and not past a chunk in a fast bin.
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
  mallopt(M_MXFAST, 0);
  mallopt(M_TRIM_THRESHOLD, 512 * kKiB);
  mallopt(M_MMAP_THRESHOLD, kMiB);
  // NOLINTEND(concurrency-mt-unsafe)
#endif
  trim();
}

void Trimmer::trim() {
#ifdef __GLIBC__
  malloc_trim(0);
  timer_.start(std::chrono::seconds(3));
#endif
}

}  // namespace libzap::daemon
