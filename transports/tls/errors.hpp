// OpenSSL's errors in our terms. Each function empties this thread's queue of them.
#pragma once

#include <openssl/ssl.h>

#include <string>

#include "support/failure.hpp"

namespace libzap::tls {

// The first cause.
std::string take_error();

// Why a handshake, a read or a write has just failed with SSL_ERROR_SSL.
Failure session_failure(SSL* session);

}  // namespace libzap::tls
