#pragma once

#include <sys/socket.h>

namespace libzap::stream {

// Implements Pipe::set_abortive_close() for a TCP socket.
inline void set_abortive_close(int socket, bool on) noexcept {
  const linger value{.l_onoff = on ? 1 : 0, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &value, sizeof value);
}

}  // namespace libzap::stream
