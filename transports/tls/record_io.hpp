#pragma once

#include <openssl/bio.h>

#include <exception>
#include <vector>

#include "support/bytes.hpp"
#include "transports/sock/socket_pipe.hpp"

namespace libzap::tls {

// The BIO through which OpenSSL uses the socket. Unlike the stock BIO it raises no SIGPIPE, and it
// buffers every write, so that no write is retried and several records leave in one system call. A
// TlsPipe owns it, and uses it under the link's lock.
class RecordIo : Immovable {
 public:
  RecordIo(zap_link_t link, Fd socket) : socket_(link, std::move(socket)) {}

  // Returns a new BIO, which must not outlive this object.
  BIO* make_bio();

  // If `allowed`, lets OpenSSL read until the socket is empty. Otherwise OpenSSL has only what it
  // has buffered.
  void allow_reading(bool allowed) { may_read_ = allowed; }
  [[nodiscard]] bool at_end() const { return at_end_; }

  // Throws what went wrong inside a call from OpenSSL, if anything did.
  void rethrow() const;

  // Writes buffered records to the socket, and returns whether all of them have gone.
  bool flush();
  [[nodiscard]] std::size_t unsent() const { return outgoing_.size() - sent_; }
  void release_memory();

  // Returns whether any bytes have arrived since the last call.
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
