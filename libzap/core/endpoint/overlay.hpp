#pragma once

#include <zap/zap.h>

#include <atomic>

#include "support/immovable.hpp"
#include "support/time.hpp"

namespace libzap {

// A protocol within the library, such as RPC, that runs over an endpoint and owns its messages and
// shares. The endpoint's thread calls these functions as it would a callback.
class Overlay : Immovable {
 public:
  virtual ~Overlay() = default;

  // Gets each event in place of the application. `own` marks the completion of the overlay's own
  // read. A listener's overlay gets the connection requests.
  virtual void take(zap_event& event, bool own) noexcept = 0;

  // Is called once `alarm` has passed. Whoever lowers `alarm` must ask the connection for a turn.
  virtual void on_alarm(Time /*now*/) noexcept {}
  std::atomic<Time> alarm = kNever;
};

}  // namespace libzap
