// libfabric frees its providers as the process exits, while the I/O threads are still running. So
// every call that reaches a provider passes this gate, which shuts just before that.
#pragma once

#include <rdma/fi_errno.h>

#include "support/immovable.hpp"

namespace libzap::fabric {

// The gate waits for these to end before it lets the exit go on.
class CallGuard : Immovable {
 public:
  CallGuard();
  ~CallGuard();

  [[nodiscard]] bool is_open() const { return open_; }

 private:
  bool open_;
};

// The call's result; or, once the gate has shut, one that asks for patience and ends no connection.
template <typename Call>
auto gated(const Call& call) -> decltype(call()) {
  const CallGuard guard;
  return guard.is_open() ? call() : -FI_EAGAIN;
}

}  // namespace libzap::fabric
