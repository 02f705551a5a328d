// These functions translate OpenSSL's errors. Each empties this thread's error queue.
#pragma once

#include <openssl/ssl.h>

#include <string>

#include "support/failure.hpp"

namespace libzap::tls {

// Returns the text of the oldest error in the queue.
std::string take_error();

// Returns why a handshake, a read or a write has just failed with SSL_ERROR_SSL.
Failure session_failure(SSL* session);

}  // namespace libzap::tls
