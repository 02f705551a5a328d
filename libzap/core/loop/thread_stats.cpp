#include "libzap/core/loop/thread_stats.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace libzap {
namespace {

constexpr std::int64_t kUsPerSecond = 1'000'000;

// Oldest first. Under process_mutex().
std::vector<ThreadStats*>& records() { return immortal<std::vector<ThreadStats*>>(); }

timespec wall_time() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

std::int64_t microseconds(const timespec& time) {
  return time.tv_sec * kUsPerSecond + time.tv_nsec / 1000;
}

// The wall clock can be set back.
std::uint64_t elapsed_us(const timespec& from, const timespec& to) {
  return static_cast<std::uint64_t>(
      std::max<std::int64_t>(microseconds(to) - microseconds(from), 0));
}

}  // namespace

void ThreadStats::publish(std::string name, int pool) {
  const std::lock_guard lock(process_mutex());
  name_ = std::move(name);
  pool_ = pool;
  tid_ = 0;
  context_ = nullptr;
  clear(wall_time());
  records().push_back(this);
}

void ThreadStats::withdraw() {
  const std::lock_guard lock(process_mutex());
  std::erase(records(), this);
}

void ThreadStats::adopt_this_thread() {
  const std::lock_guard lock(mutex_);
  thread_ = pthread_self();
  tid_ = gettid();
  tid_.notify_all();
}

pid_t ThreadStats::tid() const {
  tid_.wait(0);  // a new thread may not have run yet
  return tid_;
}

void ThreadStats::wait_start() {
  const std::lock_guard lock(mutex_);
  wait_start_ = wall_time();
  account_until(microseconds(wait_start_));
  active_us_ += elapsed_us(wait_end_, wait_start_);
  waiting_ = true;
}

void ThreadStats::wait_end() {
  const std::lock_guard lock(mutex_);
  wait_end_ = wall_time();
  account_until(microseconds(wait_end_));
  idle_us_ += elapsed_us(wait_start_, wait_end_);
  waiting_ = false;
}

std::uint16_t& ThreadStats::idle_in(std::int64_t slice) {
  return history_[static_cast<std::size_t>(slice) % history_.size()];
}

void ThreadStats::account_until(std::int64_t now_us) {
  if (now_us < accounted_us_) {
    history_.fill(0);
  }
  accounted_us_ = std::clamp(accounted_us_, now_us - kSlices * kSliceUs, now_us);
  while (accounted_us_ < now_us) {
    const std::int64_t slice = accounted_us_ / kSliceUs;
    const std::int64_t boundary = (slice + 1) * kSliceUs;
    const std::int64_t until = std::min(boundary, now_us);
    if (waiting_) {
      idle_in(slice) = static_cast<std::uint16_t>(idle_in(slice) + (until - accounted_us_));
    }
    if (until == boundary) {
      idle_in(slice + 1) = 0;
    }
    accounted_us_ = until;
  }
}

bool ThreadStats::set_context(void* context, ovis_thrstats_app_reset_fn on_reset) {
  const std::lock_guard lock(mutex_);
  if (context_ != nullptr) {
    return false;
  }
  on_reset_ = on_reset;
  context_ = context;
  return true;
}

ThreadStats::ResetHook ThreadStats::clear(const timespec& now) {
  const std::lock_guard lock(mutex_);
  start_ = wait_start_ = wait_end_ = now;
  idle_us_ = active_us_ = 0;
  accounted_us_ = microseconds(now);
  history_.fill(0);
  return {context_ != nullptr ? on_reset_ : nullptr, context_};
}

void ThreadStats::reset(timespec& now) {
  if (const ResetHook hook = clear(now); hook.function != nullptr) {
    hook.function(hook.context, &now);
  }
}

void ThreadStats::reset_all(timespec& now) {
  std::vector<ResetHook> hooks;
  {
    const std::lock_guard lock(process_mutex());
    for (ThreadStats* record : records()) {
      if (!record->fork_guard_.inherited()) {
        hooks.push_back(record->clear(now));
      }
    }
  }
  for (const ResetHook& hook : hooks) {
    if (hook.function != nullptr) {
      hook.function(hook.context, &now);
    }
  }
}

zap_thrstat_result_entry ThreadStats::snapshot(std::int64_t window_us) {
  const std::lock_guard lock(mutex_);
  const std::int64_t now_us = microseconds(wall_time());
  account_until(now_us);

  zap_thrstat_result_entry entry{{}, endpoints, pending_operations, pool_};
  ovis_thrstats_result& result = entry.res;
  result.tid = tid_;
  result.thread_id = thread_;
  result.waiting = waiting_ ? 1 : 0;
  result.start = start_;
  result.wait_start = wait_start_;
  result.wait_end = wait_end_;
  result.idle_tot = idle_us_;
  result.active_tot = active_us_;
  result.dur_tot = idle_us_ + active_us_;
  result.app_ctxt = context_;
  if (now_us - microseconds(start_) >= window_us) {
    const std::int64_t first = (now_us - window_us) / kSliceUs + 1;
    for (std::int64_t slice = first; slice <= now_us / kSliceUs; ++slice) {
      result.idle_us += idle_in(slice);
    }
    result.interval_us = static_cast<std::uint64_t>(now_us - first * kSliceUs);
    result.idle_us = std::min(result.idle_us, result.interval_us);
    result.active_us = result.interval_us - result.idle_us;
  }
  return entry;
}

zap_thrstat_result* ThreadStats::snapshot_all(std::uint64_t window_seconds) {
  const bool in_range = window_seconds != 0 && window_seconds < kLongestWindowUs / kUsPerSecond;
  const std::int64_t window_us =
      in_range ? static_cast<std::int64_t>(window_seconds) * kUsPerSecond : kLongestWindowUs;

  // One block holds the entries and then their names.
  const std::lock_guard lock(process_mutex());
  std::erase_if(records(), [](const auto* record) { return record->fork_guard_.inherited(); });
  const std::size_t names_at =
      sizeof(zap_thrstat_result) + records().size() * sizeof(zap_thrstat_result_entry);
  std::size_t size = names_at;
  for (const ThreadStats* record : records()) {
    size += record->name_.size() + 1;
  }
  auto* result = static_cast<zap_thrstat_result*>(std::calloc(1, size));
  if (result == nullptr) {
    return nullptr;
  }
  char* name = zap_ptr_(char, result, names_at);
  zap_thrstat_result_entry* entry = result->entries;
  for (std::size_t index = records().size(); index-- > 0; ++entry, ++result->count) {
    *entry = records()[index]->snapshot(window_us);
    entry->res.name = name;
    name = stpcpy(name, records()[index]->name_.c_str()) + 1;
  }
  return result;
}

}  // namespace libzap
