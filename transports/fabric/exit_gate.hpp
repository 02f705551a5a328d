// libfabric frees its providers as the process exits, while the I/O threads are still running. So
// every call that reaches a provider passes this gate, which shuts just before that.
#pragma once

#include <rdma/fi_errno.h>

#include "support/immovable.hpp"

namespace libzap::fabric {

// Marks one call into a provider, on the caller's stack. The gate holds up the exit until every
// guard is gone.
class CallGuard : Immovable {
 public:
  CallGuard();
  ~CallGuard();

  [[nodiscard]] bool is_open() const { return open_; }

 private:
  bool open_;
};

// Makes the call and returns its result. Once the gate has shut it returns -FI_EAGAIN instead,
// which ends no connection.
template <typename Call>
auto gated(const Call& call) -> decltype(call()) {
  const CallGuard guard;
  return guard.is_open() ? call() : -FI_EAGAIN;
}

}  // namespace libzap::fabric
