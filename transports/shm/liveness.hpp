// Tells a peer, by a plain load from shared memory, whether this process still runs.
//
// The process has one page for this. Its first word is a robust futex that a sleeping thread owns.
// The kernel clears the word when the process exits, is killed or calls exec. It does so before it
// closes the process's files, and so before a successor can take over its addresses or locks.
#pragma once

#include <future>
#include <memory>

#include "support/immovable.hpp"
#include "support/shared_memory.hpp"

namespace libzap::shm {

// This process's page and its thread, which last for as long as a connection has use for them.
class OwnLiveness : Immovable {
 public:
  // The one that there is, or a new one. Throws Failure.
  static std::shared_ptr<OwnLiveness> get();

  OwnLiveness();
  ~OwnLiveness() { stop_.set_value(); }

  [[nodiscard]] const Fd& page() const { return page_; }  // read-only

 private:
  Fd page_;
  std::promise<void> stop_;
};

// The page of a peer.
class PeerLiveness {
 public:
  explicit PeerLiveness(const Fd& page);  // throws Failure

  [[nodiscard]] bool is_alive() const;

 private:
  Mapping page_;
};

}  // namespace libzap::shm
