#include "libzap/core/memory/view.hpp"

#include <pthread.h>

#include <set>
#include <thread>

#include "libzap/core/base/process.hpp"

namespace libzap {
namespace {

// Each view, with a reference to it. Under process_mutex(), and never destroyed.
using References = std::set<std::pair<const zap_view*, ViewReference*>>;
References* references = nullptr;

}  // namespace

// A child has none of the threads that were in the lanes.
void ViewReference::free_lanes_after_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Lane& lane : lanes_) {
      lane.view = nullptr;
    }
  });
}

bool ViewReference::Use::find_lane() {
  static std::atomic<unsigned> next;
  for (unsigned tries = 0; tries < ZAP_TP_LANES && lane_ == kNoLane; ++tries) {
    try_lane(next++ % ZAP_TP_LANES);
  }
  usual_lane_ = lane_;
  return lane_ != kNoLane;
}

void ViewReference::set(zap_view& view) {
  const std::lock_guard lock(process_mutex());
  if (view_ != &view) {
    references = &immortal<References>();
    references->emplace(&view, this);
    references->erase({view_.exchange(&view), this});
  }
}

void ViewReference::clear() {
  const std::lock_guard lock(process_mutex());
  if (const zap_view* view = view_.exchange(nullptr)) {
    references->erase({view, this});
  }
}

void ViewReference::withdraw(const zap_view& view) {
  if (const std::lock_guard lock(process_mutex()); references != nullptr) {
    auto found = references->lower_bound({&view, nullptr});
    while (found != references->end() && found->first == &view) {
      (found++)->second->clear();
    }
  }
  await_lanes(&view);
}

void ViewReference::await_lanes(const zap_view* view) {
  for (const Lane& lane : lanes_) {
    while (view != nullptr && lane.view == view) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

}  // namespace libzap
