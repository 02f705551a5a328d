// Tells a peer, by a plain load from shared memory, whether this process still runs.
//
// The process has one page for this. Its first word is a robust futex that a sleeping thread owns.
// The kernel clears the word when the process exits, is killed or calls exec. It does so before it
// closes the process's files, and so before a successor can take over its addresses or locks.
#pragma once

#include "support/shared_memory.hpp"

namespace libzap::shm {

// A read-only descriptor of this process's page. The first call starts the thread. Throws Failure.
const Fd& own_liveness_page();

// The page of a peer.
class PeerLiveness {
 public:
  explicit PeerLiveness(const Fd& page);  // throws Failure

  [[nodiscard]] bool is_alive() const;

 private:
  Mapping page_;
};

}  // namespace libzap::shm
