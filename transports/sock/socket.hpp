#pragma once

#include <zap/transport.h>

#include "support/fd.hpp"
#include "support/socket_address.hpp"

namespace libzap::sock {

// These functions open TCP sockets that do not block, and that notice a silent peer within the
// link's peer timeout. Each function records the link's addresses, and throws Failure.
Fd listen_on(zap_link_t link, const SocketAddress& address);
Fd connect_to(zap_link_t link, const SocketAddress& address);

// Records the socket's two addresses in the link. If the peer is on this host, it also turns off
// paced congestion control.
void record_addresses(zap_link_t link, const Fd& socket, const SocketAddress& remote);

}  // namespace libzap::sock
