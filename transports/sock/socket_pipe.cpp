#include "transports/sock/socket_pipe.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "transports/plugin.hpp"
#include "transports/stream/linger.hpp"

namespace libzap::sock {
namespace {

msghdr message_of(std::span<iovec> parts) {
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return message;
}

std::size_t bytes_moved(ssize_t result) {
  if (result < 0 && errno == ETIMEDOUT) {
    throw Failure(ZAP_ERR_TIMEOUT, "the peer went silent, or stopped reading (ZAP_PEER_TIMEOUT)");
  }
  if (result < 0 && errno != EAGAIN && errno != EINTR) {
    throw system_failure("");
  }
  return result < 0 ? 0 : static_cast<std::size_t>(result);
}

}  // namespace

// A child process may hold a copy of the descriptor, so closing it is not enough.
SocketPipe::~SocketPipe() {
  const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};  // which resets the connection
  if (!abortive_close_ || connect(socket_.get(), &nowhere, sizeof nowhere) != 0) {
    shutdown(socket_.get(), SHUT_RDWR);
  }
}

void SocketPipe::set_abortive_close(bool on) noexcept {
  abortive_close_ = on;
  stream::set_abortive_close(socket_.get(), on);
}

std::optional<std::size_t> SocketPipe::read(std::span<iovec> parts) {
  msghdr message = message_of(parts);
  const ssize_t result = parts.size() == 1
                             ? recv(socket_.get(), parts[0].iov_base, parts[0].iov_len, 0)
                             : recvmsg(socket_.get(), &message, 0);
  return result == 0 ? std::nullopt : std::optional(bytes_moved(result));
}

std::size_t SocketPipe::write(std::span<iovec> parts) {
  const msghdr message = message_of(parts);
  return bytes_moved(parts.size() == 1
                         ? send(socket_.get(), parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL)
                         : sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
}

void SocketPipe::want(bool read, bool write) {
  const unsigned events =
      (read ? unsigned{ZAP_TP_READABLE} : 0U) | (write ? unsigned{ZAP_TP_WRITABLE} : 0U);
  if (std::exchange(watched_, events) != events) {
    watch(link_, socket_.get(), events);
  }
}

std::size_t SocketPipe::finish_output() {
  if (!std::exchange(finished_, true)) {
    shutdown(socket_.get(), SHUT_WR);
  }
  int unacknowledged = 0;
  ioctl(socket_.get(), SIOCOUTQ, &unacknowledged);
  // The end of the stream counts as one, and may be acknowledged late.
  return unacknowledged <= 1 ? 0 : static_cast<std::size_t>(unacknowledged - 1);
}

}  // namespace libzap::sock
