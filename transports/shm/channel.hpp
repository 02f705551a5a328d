#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::shm {

// A message on the channel. Both ends are on one host, so it is sent as it lies in memory.
struct Packet {
  enum class Kind : std::uint32_t { kHello = 0x7a617001, kDoorbell, kOffer, kLiveness };

  Kind kind = Kind::kDoorbell;
  std::uint32_t slot = 0;  // the rest describes an offer, but a hello has its version here
  std::uint32_t key = 0;
  std::uint32_t access = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
};

constexpr std::uint32_t kVersion = 2;  // of the packets and the segment
constexpr Packet kOurHello{.kind = Packet::Kind::kHello, .slot = kVersion};

// A connection's Unix socket, which carries descriptors and wake-ups, and whose end shows that the
// peer has gone. The RingPipe and its Offers share it. The pipe uses it under the link's lock, and
// a thread that unmaps may call send() and end().
class Channel : Immovable {
 public:
  struct Received {
    Packet packet;
    Fd memory;  // missing also if this process is out of descriptors
  };

  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  // Shuts the socket down for both sides, even if a child process holds a copy of the descriptor.
  void end() const;

  [[nodiscard]] const Fd& socket() const { return socket_; }

  // Sends a packet, with `memory` if that is open. Returns 0, or the errno value of the failure.
  [[nodiscard]] int send(const Packet& packet, const Fd& memory = {}) const;

  // Returns the next packet, if one has arrived. Throws Failure if the peer sent something else.
  std::optional<Received> receive();
  [[nodiscard]] bool hung_up() const { return hung_up_; }

  // Returns "user:NAME", or "user:NUMBER" for a user that has no name here.
  [[nodiscard]] std::string peer_identity() const;

 private:
  Fd socket_;
  bool hung_up_ = false;
};

}  // namespace libzap::shm
