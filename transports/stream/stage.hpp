#pragma once

#include <cstdint>

namespace libzap::stream {

// How far a connection's handshake has come. The passive side goes through the first three stages,
// and the active side starts at the fourth.
enum class Stage : std::uint8_t {
  kAwaitRequest,
  kAwaitDecision,  // the application has yet to accept or reject the request
  kAwaitAck,
  kAwaitAnswer,
  kOpen,
};

}  // namespace libzap::stream
