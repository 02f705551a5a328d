#pragma once

#include <openssl/bio.h>

#include <exception>
#include <vector>

#include "support/bytes.hpp"
#include "transports/sock/socket_pipe.hpp"

namespace libzap::tls {

// The socket as OpenSSL sees it. Unlike the stock BIO it raises no SIGPIPE, and it takes every
// write: so a write is never retried, and several records leave in one system call.
class RecordIo : Immovable {
 public:
  RecordIo(zap_link_t link, Fd socket) : socket_(link, std::move(socket)) {}

  // It must not outlive this.
  BIO* make_bio();

  // Lets OpenSSL read until the socket is empty. Otherwise it has only what it has buffered.
  void allow_reading(bool allowed) { may_read_ = allowed; }
  [[nodiscard]] bool at_end() const { return at_end_; }

  // Throws what went wrong inside a call from OpenSSL, if anything did.
  void rethrow() const;

  // Says whether all has gone.
  bool flush();
  [[nodiscard]] std::size_t unsent() const { return outgoing_.size() - sent_; }
  void release_memory();

  // Whether any bytes have arrived since the last call.
  bool take_received() { return std::exchange(just_received_, false); }

  sock::SocketPipe& socket() { return socket_; }

 private:
  static int on_read(BIO* bio, char* data, std::size_t room, std::size_t* count);
  static int on_write(BIO* bio, const char* data, std::size_t size, std::size_t* count);
  std::size_t receive(MutableBytes room);
  void check_first_bytes(Bytes bytes);

  sock::SocketPipe socket_;
  std::vector<unsigned char> outgoing_;
  std::size_t sent_ = 0;
  std::exception_ptr failure_;
  bool may_read_ = false;
  bool ever_received_ = false;
  bool just_received_ = false;
  bool at_end_ = false;
};

}  // namespace libzap::tls
