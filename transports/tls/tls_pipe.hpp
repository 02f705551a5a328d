#pragma once

#include "transports/stream/pipe.hpp"
#include "transports/tls/context.hpp"
#include "transports/tls/record_io.hpp"

namespace libzap::tls {

// A pipe that carries bytes in TLS records. No byte moves until the TLS handshake is done. A
// stream::Connection owns it, and uses it under the link's lock.
class TlsPipe final : public stream::Pipe {
 public:
  TlsPipe(zap_link_t link, Session session, Fd socket);
  ~TlsPipe() override;

  std::optional<std::size_t> read(std::span<iovec> parts) override;
  std::size_t write(std::span<iovec> parts) override;
  void want(bool read, bool write) override;
  std::size_t finish_output() override;
  void set_abortive_close(bool on) noexcept override { io_.socket().set_abortive_close(on); }
  unsigned ready(int fd, unsigned events) override;
  [[nodiscard]] bool buffered() const override { return buffered_; }
  unsigned take_outcome() override;

 private:
  void continue_handshake();
  std::size_t decrypt(MutableBytes room);
  void encrypt(Bytes record);
  void send_close_notify();
  bool flush_unless_peer_gone();
  void check(int result);

  zap_link_t link_;
  RecordIo io_;
  Session session_;
  std::size_t bytes_since_key_update_ = 0;  // counts only what this side encrypts
  unsigned outcome_ = 0;
  bool established_ = false;
  bool buffered_ = false;
  bool failed_ = false;
  bool close_notify_sent_ = false;
  bool close_notify_received_ = false;
  // Thrown once the bytes that came before it have been read.
  std::exception_ptr read_failure_;
};

}  // namespace libzap::tls
