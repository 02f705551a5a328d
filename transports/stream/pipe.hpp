#pragma once

#include <sys/uio.h>
#include <zap/transport.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "support/immovable.hpp"

namespace libzap::stream {

class Bypass;

// Carries ordered bytes in both directions, which is all that the stream protocol needs from a
// transport. Nothing blocks. An error is thrown as a Failure, with ZAP_ERR_NOT_CONNECTED if the
// peer has gone. A Connection owns its pipe, and calls it under the link's lock.
class Pipe : Immovable {
 public:
  virtual ~Pipe() = default;

  // These return how many bytes they moved, which is 0 if none can move now. read() returns nothing
  // at the end of the stream.
  virtual std::optional<std::size_t> read(std::span<iovec> parts) = 0;
  virtual std::size_t write(std::span<iovec> parts) = 0;

  // Asks for progress() when a read or a write would get somewhere.
  virtual void want(bool read, bool write) = 0;

  // Ends the output, and returns how many bytes have not yet reached the peer's host, or kStillHere
  // while some have not even left this process. It may be called repeatedly.
  static constexpr std::size_t kStillHere = SIZE_MAX;
  virtual std::size_t finish_output() = 0;

  // The kernel goes on sending what a closed socket holds, even after its process has died. While
  // abortive close is on, the kernel drops those bytes instead.
  virtual void set_abortive_close(bool /*on*/) noexcept {}

  // Only a pipe that is more than one descriptor overrides the functions below.

  // Runs first in each progress(), and returns bits that say whether a read or a write is worth
  // trying. With no `events` it takes in nothing new, and nor does the read that follows.
  virtual unsigned ready(int /*fd*/, unsigned events) { return events; }

  // Returns whether a read would get bytes, or the end of the stream, that no descriptor will
  // signal.
  [[nodiscard]] virtual bool buffered() const { return false; }

  // Returns bits for progress(), for what has happened that reads and writes did not show.
  virtual unsigned take_outcome() { return 0; }

  // Implements arm() of struct zap_transport.
  virtual void arm() {}

  virtual Bypass* bypass() { return nullptr; }

  // Returns the function that implements admit() of struct zap_transport, or an empty one if there
  // is nothing to do. The function may outlive the pipe.
  virtual std::function<void(const zap_op&)> admission() { return {}; }

  // Destroys `self`, which is this pipe. When it returns, no peer reaches any memory through it.
  virtual void dispose(std::unique_ptr<Pipe> self) noexcept { self.reset(); }
};

}  // namespace libzap::stream
