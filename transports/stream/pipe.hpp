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

// Ordered bytes in both directions, which is all that the stream protocol needs from a transport.
// Nothing blocks. An error is thrown as a Failure, with ZAP_ERR_NOT_CONNECTED if the peer has gone.
class Pipe : Immovable {
 public:
  virtual ~Pipe() = default;

  // The number of bytes moved: 0 if none can be now. A read gives nothing at the end of the stream.
  virtual std::optional<std::size_t> read(std::span<iovec> parts) = 0;
  virtual std::size_t write(std::span<iovec> parts) = 0;

  // Asks for progress() when a read or a write would get somewhere.
  virtual void want(bool read, bool write) = 0;

  // Ends the output, and says how many bytes have not yet reached the peer's host. Repeatable.
  // While some have not even left this process, it says kStillHere.
  static constexpr std::size_t kStillHere = SIZE_MAX;
  virtual std::size_t finish_output() = 0;

  // The kernel goes on sending what a closed socket holds, even after its process has died. While
  // this is on, it drops those bytes instead.
  virtual void set_abortive_close(bool /*on*/) noexcept {}

  // The rest is for a pipe that is more than one descriptor.

  // Begins each progress(), and says whether a read or a write is worth trying. With no `events`
  // it takes in nothing new, and nor does the read that follows.
  virtual unsigned ready(int /*fd*/, unsigned events) { return events; }

  // Whether a read would get something, or the end, of which no descriptor will tell.
  [[nodiscard]] virtual bool buffered() const { return false; }

  // Bits as progress() returns them, for what has happened unseen by reads and writes.
  virtual unsigned take_outcome() { return 0; }

  // As in struct zap_transport.
  virtual void arm() {}

  virtual Bypass* bypass() { return nullptr; }

  // As admit() in struct zap_transport, so it may outlive the pipe. Empty if there is nothing to
  // do.
  virtual std::function<void(const zap_op&)> admission() { return {}; }

  // Destroys `self`, which is this pipe. When it returns, no peer reaches any memory through it.
  virtual void dispose(std::unique_ptr<Pipe> self) noexcept { self.reset(); }
};

}  // namespace libzap::stream
