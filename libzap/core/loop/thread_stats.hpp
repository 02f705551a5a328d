#pragma once

#include <zap/zap.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "libzap/core/base/process.hpp"
#include "support/immovable.hpp"

struct zap_thrstat {};

namespace libzap {

// How one thread divides its time between work and waiting: a record of zap_thrstat(3).
class ThreadStats : public zap_thrstat, Immovable {
 public:
  // Starts afresh, and appears in snapshots until it is withdrawn.
  void publish(std::string name, int pool);
  void withdraw();

  // For the thread that is measured.
  void adopt_this_thread();
  void wait_start();
  void wait_end();
  timespec* last_wake() { return &wait_end_; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] pid_t tid() const;

  // The application's slot. Setting it fails if it is taken.
  bool set_context(void* context, ovis_thrstats_app_reset_fn on_reset);
  [[nodiscard]] void* context() const { return context_.load(std::memory_order_acquire); }

  void reset(timespec& now);
  static void reset_all(timespec& now);

  // Null if there is no memory.
  static zap_thrstat_result* snapshot_all(std::uint64_t window_seconds);

  std::atomic<std::uint64_t> endpoints = 0;
  std::atomic<std::uint64_t> pending_operations = 0;

 private:
  static constexpr std::int64_t kSliceUs = 10'000;
  static constexpr std::int64_t kLongestWindowUs = 60'000'000;
  static constexpr std::int64_t kSlices = kLongestWindowUs / kSliceUs + 1;

  struct ResetHook {
    ovis_thrstats_app_reset_fn function;
    void* context;
  };

  ResetHook clear(const timespec& now);
  void account_until(std::int64_t now_us);
  std::uint16_t& idle_in(std::int64_t slice);
  zap_thrstat_result_entry snapshot(std::int64_t window_us);

  ForkGuard fork_guard_;
  std::string name_;
  int pool_ = -1;
  std::atomic<pid_t> tid_ = 0;
  std::atomic<void*> context_ = nullptr;

  std::mutex mutex_;  // guards the rest
  ovis_thrstats_app_reset_fn on_reset_ = nullptr;
  pthread_t thread_ = 0;
  bool waiting_ = false;
  timespec start_{};
  timespec wait_start_{};
  timespec wait_end_{};
  std::uint64_t idle_us_ = 0;
  std::uint64_t active_us_ = 0;
  std::int64_t accounted_us_ = 0;                 // the time up to which history_ is filled
  std::array<std::uint16_t, kSlices> history_{};  // idle microseconds in each slice, as a ring
};

}  // namespace libzap
