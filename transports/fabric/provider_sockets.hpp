// A provider on TCP shows its sockets to nobody, so they have to be found among the process's
// descriptors. The provider accepts them by itself, and waits for each one's greeting without a
// deadline.
#pragma once

#include <chrono>

#include "support/socket_address.hpp"

namespace libzap::fabric {

// Shuts down each socket that came to `listener` over `timeout` ago and has had no answer, which
// makes the provider let go of it. Returns whether there are younger ones.
bool drop_stalled_handshakes(const SocketAddress& listener, std::chrono::milliseconds timeout);

// Shuts down every unanswered socket at `listener`, and the listening socket. Returns how many
// there were.
std::size_t drop_all_unanswered(const SocketAddress& listener);

// Returns the descriptor of the TCP connection between these addresses, or -1. The provider still
// owns it.
int find_connection(const SocketAddress& local, const SocketAddress& remote) noexcept;

}  // namespace libzap::fabric
