#pragma once

#include "transports/plugin.hpp"

namespace libzap::stream {

// A way to some of a peer's maps that does not pass through the peer's thread. What it does not
// reach goes as requests in the stream, so it may decline anything.
class Bypass : Immovable {
 public:
  // The owner's side: `map` is pinned, and about to be shared under `key`. The peer's operations
  // will carry the result, as ticket_of() gives it.
  virtual std::uint32_t offer(zap_map_t map, std::uint32_t key) = 0;

  // The other side: a map has arrived with a ticket that is not 0.
  virtual void on_ticket() {}

  // Whether to try take() on an operation that has a ticket.
  virtual bool reaches(const zap_op& op) = 0;

  // Takes operations from the front for as long as it can, and completes them now or later.
  // Returns bits as transmit() does. A write is visible before whatever is written to the pipe
  // next.
  virtual unsigned take(OpChain& ops) = 0;

  // As in struct zap_transport.
  virtual void* attach(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }

  // Whether all that it took has completed.
  [[nodiscard]] virtual bool idle() const { return true; }

 protected:
  ~Bypass() = default;
};

inline std::uint32_t key_of(const zap_op& op) { return static_cast<std::uint32_t>(op.remote_key); }

// 0 for an operation that no bypass takes.
inline std::uint32_t ticket_of(const zap_op& op) {
  return static_cast<std::uint32_t>(op.remote_key >> 32);
}

}  // namespace libzap::stream
