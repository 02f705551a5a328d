#pragma once

#include <zap/transport.h>

#include "support/fd.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::sock {

// A pipe on a TCP socket. A stream::Connection or a TLS pipe owns it, and uses it under the link's
// lock.
class SocketPipe : public stream::Pipe {
 public:
  SocketPipe(zap_link_t link, Fd socket) : link_(link), socket_(std::move(socket)) {}
  ~SocketPipe() override;

  std::optional<std::size_t> read(std::span<iovec> parts) override;
  std::size_t write(std::span<iovec> parts) override;
  void want(bool read, bool write) override;
  std::size_t finish_output() override;
  void set_abortive_close(bool on) noexcept override;

 private:
  zap_link_t link_;
  Fd socket_;
  unsigned watched_ = 0;
  bool finished_ = false;
  bool abortive_close_ = false;
};

}  // namespace libzap::sock
