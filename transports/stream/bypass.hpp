#pragma once

#include "transports/plugin.hpp"

namespace libzap::stream {

// Reaches some of a peer's maps without the peer's thread. An operation that the bypass does not
// reach goes as requests in the stream, so it may decline anything. The pipe owns it, and the
// connection calls it under the link's lock.
class Bypass : Immovable {
 public:
  // Offers a local map, which is pinned and about to be shared under `key`. Returns the ticket that
  // the peer's operations will carry, as ticket_of() gives it.
  virtual std::uint32_t offer(zap_map_t map, std::uint32_t key) = 0;

  // Tells the bypass that a peer's map has arrived with a ticket that is not 0.
  virtual void on_ticket() {}

  // Returns whether to try take() on an operation that has a ticket.
  virtual bool reaches(const zap_op& op) = 0;

  // Takes operations from the front for as long as it can, and completes them now or later.
  // Returns bits as transmit() does. A write is visible before whatever is written to the pipe
  // next.
  virtual unsigned take(OpChain& ops) = 0;

  // These implement attach() and view() of struct zap_transport.
  virtual void* attach(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }
  virtual zap_view* view(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }

  // Returns whether every operation that take() took has completed.
  [[nodiscard]] virtual bool idle() const { return true; }

 protected:
  ~Bypass() = default;
};

inline std::uint32_t key_of(const zap_op& op) { return static_cast<std::uint32_t>(op.remote_key); }

// Returns the ticket of the operation's remote map, or 0 if no bypass takes the operation.
inline std::uint32_t ticket_of(const zap_op& op) {
  return static_cast<std::uint32_t>(op.remote_key >> 32);
}

}  // namespace libzap::stream
