#pragma once

#include "cli/main_loop.hpp"

namespace libzap::daemon {

// Returns free heap memory to the system, which glibc would keep. It runs on a timer, because the
// daemon does not hear of failed handshakes, which also use the heap.
class Trimmer : Immovable {
 public:
  explicit Trimmer(cli::MainLoop& loop);

 private:
  void trim();

  cli::MainLoop::Timer timer_;
};

}  // namespace libzap::daemon
