// The certificates and keys that this side presents, and the CAs that it trusts. These functions
// throw Failure.
#pragma once

#include <openssl/ssl.h>

#include <array>
#include <memory>
#include <string>

#include "support/owned.hpp"
#include "support/socket_address.hpp"
#include "transports/plugin.hpp"

namespace libzap::tls {

constexpr std::array<const char*, 8> kOptions{"ca",          "cert",     "key", "crl",
                                              "server_name", "insecure", "fd",  nullptr};

using Context = std::shared_ptr<SSL_CTX>;
using Session = Owned<SSL, SSL_free>;

Context server_context(zap_link_t link);
Session server_session(const Context& context);

// Returns a session that checks the server's certificate against the name that the link was given,
// or else against the address `server`.
Session client_session(zap_link_t link, const SocketAddress& server);

// Returns the name in the peer's certificate if that was verified, and otherwise "".
std::string identity_of(SSL* session);

}  // namespace libzap::tls
