#pragma once

#include <zap/transport.h>

#include <array>
#include <atomic>

#include "support/immovable.hpp"

namespace libzap {

// Refers to a plugin's view until the plugin withdraws it. Any thread may use the view meanwhile,
// and threads that do so write no memory in common.
//
// A thread names the view in a *lane*, which is a hazard pointer, and then checks that the
// reference still stands. A withdrawal clears the references, and then waits for the lanes.
class ViewReference : Immovable {
 public:
  // Keeps the view from being withdrawn. It is false if there is no view, or no free lane.
  class Use : Immovable {
   public:
    explicit Use(const ViewReference& reference) : view_(reference.view_.load()) {
      if (view_ != nullptr && (!take_lane() || reference.view_ != view_)) {
        leave();
      }
    }
    ~Use() { leave(); }

    explicit operator bool() const { return view_ != nullptr; }
    [[nodiscard]] const zap_view& view() const { return *view_; }

    // As in struct zap_view.
    [[nodiscard]] bool begin(bool changes) const { return view_->begin(view_, lane_, changes); }
    [[nodiscard]] bool end(bool changes) const { return view_->end(view_, lane_, changes); }
    void populate(std::uint64_t offset, std::uint64_t length) const {
      view_->populate(view_, offset, length);
    }

   private:
    bool take_lane() { return try_lane(usual_lane_) || find_lane(); }
    [[gnu::noinline]] bool find_lane();

    bool try_lane(unsigned lane) {
      zap_view* none = nullptr;
      const bool taken = lane != kNoLane && lanes_[lane].view.compare_exchange_strong(none, view_);
      lane_ = taken ? lane : kNoLane;
      return taken;
    }

    void leave() {
      if (lane_ != kNoLane) {
        lanes_[lane_].view.store(nullptr, std::memory_order_release);
      }
      lane_ = kNoLane;
      view_ = nullptr;
    }

    zap_view* view_;
    unsigned lane_ = kNoLane;
  };

  ViewReference() = default;
  ~ViewReference() { clear(); }

  // The caller holds the lock of the view's link.
  void set(zap_view& view);
  static void withdraw(const zap_view& view);

  // Returns once the uses that have begun are over.
  void await_uses() const { await_lanes(view_); }

 private:
  static constexpr unsigned kNoLane = ZAP_TP_LANES;

  struct alignas(128) Lane {  // processors fetch cache lines in pairs
    std::atomic<zap_view*> view;
  };

  void clear();
  [[gnu::constructor]] static void free_lanes_after_forks();
  static void await_lanes(const zap_view* view);

  static inline std::array<Lane, ZAP_TP_LANES> lanes_;
  static inline thread_local unsigned usual_lane_ = kNoLane;

  std::atomic<zap_view*> view_ = nullptr;  // changed under process_mutex()
};

}  // namespace libzap
