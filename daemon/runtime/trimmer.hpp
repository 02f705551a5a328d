#pragma once

#include "cli/main_loop.hpp"

namespace libzap::daemon {

// Gives the system back what a crowd or a flood has left free in the heap, which glibc would keep.
// It goes by the clock, as a peer that fails its handshake is never heard of here.
class Trimmer : Immovable {
 public:
  explicit Trimmer(cli::MainLoop& loop);

 private:
  void trim();

  cli::MainLoop::Timer timer_;
};

}  // namespace libzap::daemon
