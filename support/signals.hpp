#pragma once

#include <csignal>

#include "support/immovable.hpp"

namespace libzap {

// A thread that is started while this lives leaves every signal to the application's.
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
