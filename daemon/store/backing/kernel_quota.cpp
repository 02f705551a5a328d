#include "daemon/store/backing/kernel_quota.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <fstream>

#include "support/failure.hpp"

namespace libzap::daemon {
namespace {

std::atomic<long> shares_taken;

long share_of(long allowed) {
  constexpr long kMostKeptBack = 2048;
  return allowed > 0 ? allowed - std::min(allowed / 2, kMostKeptBack) : LONG_MAX;
}

void check_share(long taken, long allowed, const char* what, const char* remedy) {
  if (const long most = share_of(allowed); taken > most) {
    throw Failure(ZAP_ERR_RESOURCE, "regions have their {} of the daemon's {} {}; raise {}", most,
                  allowed, what, remedy);
  }
}

// Returns vm.max_map_count, or its last known value if the file cannot be opened.
long mappings_allowed() {
  static std::atomic<long> known;
  if (long count = 0; std::ifstream("/proc/sys/vm/max_map_count") >> count) {
    known = count;
  }
  return known;
}

}  // namespace

KernelQuota::KernelQuota(For purpose) {
  const long taken = ++shares_taken;
  if (purpose == For::kMove) {
    return;
  }
  try {
    check_share(taken, sysconf(_SC_OPEN_MAX), "descriptors", "the hard limit of ulimit -n");
    check_share(taken, mappings_allowed(), "mappings", "vm.max_map_count");
  } catch (...) {
    --shares_taken;
    throw;
  }
}

long KernelQuota::most() {
  return std::min(share_of(sysconf(_SC_OPEN_MAX)), share_of(mappings_allowed()));
}

KernelQuota::~KernelQuota() { --shares_taken; }

}  // namespace libzap::daemon
