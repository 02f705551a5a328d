#pragma once

#include <sys/uio.h>

#include "transports/shm/segment.hpp"

namespace libzap::shm {

// One side's use of the two rings. An index that cannot be right is thrown as a Failure.
class Rings {
 public:
  Rings(Half& ours, Half& theirs) : ours_(ours), theirs_(theirs) {}

  // Learns what the peer has written since the last look. read() goes no further than that.
  void poll_input();
  [[nodiscard]] bool has_input() const { return taken_ != arrived_; }
  std::size_t read(std::span<const iovec> parts);

  bool has_room();
  std::size_t write(std::span<const iovec> parts);

  // A side says that it sleeps and then looks; the other moves bytes and then asks. So either the
  // look finds the bytes, or the answer is true, which it is once for each sleep.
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
