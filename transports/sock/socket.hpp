#pragma once

#include <zap/transport.h>

#include "support/fd.hpp"
#include "support/socket_address.hpp"

namespace libzap::sock {

// TCP sockets that do not block, and that notice a silent peer in the link's time. Each function
// records the link's addresses, and throws Failure.
Fd listen_on(zap_link_t link, const SocketAddress& address);
Fd connect_to(zap_link_t link, const SocketAddress& address);

// Records the two ends, and suits the socket to the path between them.
void record_addresses(zap_link_t link, const Fd& socket, const SocketAddress& remote);

}  // namespace libzap::sock
