#pragma once

#include <sys/uio.h>

#include "transports/shm/segment.hpp"

namespace libzap::shm {

// Reads and writes the two rings for one side, and throws Failure if the peer publishes an
// impossible index. The RingPipe owns it, and uses it under the link's lock.
class Rings {
 public:
  Rings(Half& ours, Half& theirs) : ours_(ours), theirs_(theirs) {}

  // Learns what the peer has written since the last call. read() goes no further than that.
  void poll_input();
  [[nodiscard]] bool has_input() const { return taken_ != arrived_; }
  std::size_t read(std::span<const iovec> parts);

  bool has_room();
  std::size_t write(std::span<const iovec> parts);

  // One side calls request_wakeup() and then polls; the other moves bytes and then calls
  // must_wake_peer(). So either the poll finds the bytes, or must_wake_peer() returns true, which
  // it does once for each request.
  void request_wakeup(std::uint32_t until) { ours_.asleep = until; }
  bool must_wake_peer(std::uint32_t reason);

 private:
  [[nodiscard]] std::size_t room() const { return kRingSize - (written_ - freed_); }
  void poll_room();

  Half& ours_;
  Half& theirs_;
  std::uint64_t written_ = 0;
  std::uint64_t freed_ = 0;  // the peer's `taken`, as last seen
  std::uint64_t taken_ = 0;
  std::uint64_t arrived_ = 0;  // the peer's `written`, as last seen
};

}  // namespace libzap::shm
