// Certificates and keys: what this side presents, and whom it believes. All of this throws Failure.
#pragma once

#include <openssl/ssl.h>

#include <array>
#include <memory>
#include <string>

#include "support/owned.hpp"
#include "support/socket_address.hpp"
#include "transports/plugin.hpp"

namespace libzap::tls {

constexpr std::array<const char*, 6> kOptions{"ca",          "cert",     "key",
                                              "server_name", "insecure", nullptr};

using Context = std::shared_ptr<SSL_CTX>;
using Session = Owned<SSL, SSL_free>;

Context server_context(zap_link_t link);
Session server_session(const Context& context);

// It will check the server's certificate for the name that the link was given, else for `server`.
Session client_session(zap_link_t link, const SocketAddress& server);

// The name in the peer's certificate, if that was verified, and otherwise "".
std::string identity_of(SSL* session);

}  // namespace libzap::tls
