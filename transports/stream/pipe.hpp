#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <optional>
#include <span>

#include "support/immovable.hpp"

namespace libzap::stream {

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
  virtual std::size_t finish_output() = 0;
};

}  // namespace libzap::stream
