#pragma once

#include <atomic>

#include "libzap/core/loop/io_thread.hpp"

namespace libzap {

// A protocol within the library that runs over an endpoint, and owns its messages and shares.
// Its thread calls these as it would a callback.
class Overlay : Immovable {
 public:
  virtual ~Overlay() = default;

  // Gets each event in place of the application. `own` marks the completion of its own read. A
  // listener's overlay gets the requests.
  virtual void take(zap_event& event, bool own) noexcept = 0;

  // Once `alarm` has passed. After lowering that, have the endpoint run.
  virtual void on_alarm(Time /*now*/) noexcept {}
  std::atomic<Time> alarm = kNever;
};

}  // namespace libzap
