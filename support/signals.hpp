#pragma once

#include <csignal>

#include "support/immovable.hpp"

namespace libzap {

// Blocks every signal on the calling thread while this object exists. A thread that is started
// meanwhile inherits the mask, and so leaves signals to the application's threads.
class BlockedSignals : Immovable {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace libzap
