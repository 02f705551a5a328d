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

// This process's liveness page, and the thread that owns its futex. The connections that have
// offered a map share it, from any thread, and it ends with the last of them.
class OwnLiveness : Immovable {
 public:
  // Returns the process's instance, which it creates if there is none. Throws Failure.
  static std::shared_ptr<OwnLiveness> get();

  OwnLiveness();
  ~OwnLiveness() { stop_.set_value(); }

  [[nodiscard]] const Fd& page() const { return page_; }  // read-only

 private:
  Fd page_;
  std::promise<void> stop_;
};

// A read-only mapping of a peer's liveness page. Views owns it, and any thread may use it.
class PeerLiveness {
 public:
  explicit PeerLiveness(const Fd& page);  // throws Failure

  [[nodiscard]] bool is_alive() const;

 private:
  Mapping page_;
};

}  // namespace libzap::shm
