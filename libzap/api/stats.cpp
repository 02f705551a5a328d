// The calls of zap_thrstat(3).
#include <cstdlib>
#include <memory>

#include "libzap/core/base/error.hpp"
#include "libzap/core/endpoint/endpoint.hpp"
#include "libzap/core/loop/thread_stats.hpp"

using libzap::guarded;
using libzap::required;
using libzap::ThreadStats;

namespace {

ThreadStats* stats_of(zap_ep_t ep) {
  libzap::IoThread* thread = libzap::endpoint_of(ep).thread;
  return thread == nullptr ? nullptr : &thread->stats();
}

ThreadStats& record_of(void* stats) {
  return *static_cast<ThreadStats*>(static_cast<zap_thrstat_t>(stats));
}

}  // namespace

int zap_thrstat_ctxt_set(zap_ep_t ep, void* context, ovis_thrstats_app_reset_fn reset) {
  ThreadStats* stats = stats_of(ep);
  return stats != nullptr && stats->set_context(context, reset) ? 0 : EBUSY;
}

void* zap_thrstat_ctxt_get(zap_ep_t ep) {
  const ThreadStats* stats = stats_of(ep);
  if (stats == nullptr) {
    errno = EBUSY;
    return nullptr;
  }
  return stats->context();
}

timespec* zap_ep_thrstat_wait_end(zap_ep_t ep) {
  ThreadStats* stats = stats_of(ep);
  return stats == nullptr ? nullptr : stats->last_wake();
}

zap_thrstat_result* zap_thrstat_get_result(uint64_t interval_s) {
  zap_thrstat_result* result = nullptr;
  guarded([&] { result = ThreadStats::snapshot_all(interval_s); });
  return result;
}

void zap_thrstat_free_result(zap_thrstat_result* result) { std::free(result); }

void zap_thrstat_reset_all(timespec* now) {
  guarded([&] { ThreadStats::reset_all(*required(now, "the time")); });
}

void zap_thrstat_reset(zap_thrstat_t stats, timespec* now) {
  guarded([&] { record_of(required(stats, "the record")).reset(*required(now, "the time")); });
}

zap_thrstat_t zap_thrstat_new(const char* name) {
  zap_thrstat_t result = nullptr;
  guarded([&] {
    auto stats = std::make_unique<ThreadStats>();
    stats->publish(required(name, "the name"), -1);
    result = stats.release();
  });
  return result;
}

void zap_thrstat_free(zap_thrstat_t stats) {
  if (stats != nullptr) {
    record_of(stats).withdraw();
    delete &record_of(stats);
  }
}

const char* zap_thrstat_get_name(zap_thrstat_t stats) { return record_of(stats).name().c_str(); }

void zap_thrstat_wait_start(void* stats) { record_of(stats).wait_start(); }

void zap_thrstat_wait_end(void* stats) { record_of(stats).wait_end(); }
