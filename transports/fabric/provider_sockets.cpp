#include "transports/fabric/provider_sockets.hpp"

#include <fcntl.h>
#include <linux/tcp.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <optional>

#include "support/fd.hpp"

namespace libzap::fabric {
namespace {

// Returns the size of the descriptor table. If the status file cannot be opened, the table is full.
// This allocates no memory, because a listener must be able to stop without any.
long descriptor_table_size() {
  std::array<char, 1024> status{};
  const Fd file(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  const char* line = read(file.get(), status.data(), status.size() - 1) > 0
                         ? std::strstr(status.data(), "FDSize:")
                         : nullptr;
  return line != nullptr ? std::strtol(std::strchr(line, ':') + 1, nullptr, 10)
                         : sysconf(_SC_OPEN_MAX);
}

// Returns the TCP state of `fd`, if it is a socket at the listener's address that has never sent a
// byte.
std::optional<tcp_info> unanswered(int fd, const SocketAddress& listener) {
  SocketAddress local;
  socklen_t size = sizeof local;
  if (getsockname(fd, local.get(), &size) != 0 || local.family() != listener.family() ||
      (listener.is_wildcard() ? local.port() != listener.port() : local != listener)) {
    return std::nullopt;
  }
  tcp_info info{};
  size = sizeof info;
  const bool told = getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
                    size > offsetof(tcp_info, tcpi_data_segs_out);
  return told && info.tcpi_data_segs_out == 0 ? std::optional(info) : std::nullopt;
}

// Shuts down the unanswered sockets that `should_drop` picks. Another thread can reuse a
// descriptor's number, so this examines a duplicate if it can get one.
template <typename Predicate>
void shut_down_if(const SocketAddress& listener, const Predicate& should_drop) {
  const long table_size = descriptor_table_size();
  for (int fd = 0; fd < table_size; ++fd) {
    if (unanswered(fd, listener)) {
      const Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
      const int socket = copy ? copy.get() : fd;
      if (const auto info = unanswered(socket, listener); info && should_drop(*info)) {
        shutdown(socket, SHUT_RDWR);
      }
    }
  }
}

}  // namespace

bool drop_stalled_handshakes(const SocketAddress& listener, std::chrono::milliseconds timeout) {
  constexpr unsigned kEstablished = 1;
  bool younger = false;
  shut_down_if(listener, [&](const tcp_info& info) {
    const bool young = std::chrono::milliseconds(info.tcpi_last_data_sent) < timeout;
    younger = younger || (young && info.tcpi_state == kEstablished);
    return !young && info.tcpi_state == kEstablished;
  });
  return younger;
}

std::size_t drop_all_unanswered(const SocketAddress& listener) {
  std::size_t count = 0;
  shut_down_if(listener, [&](const tcp_info& /*info*/) { return ++count > 0; });
  return count;
}

int find_connection(const SocketAddress& local, const SocketAddress& remote) noexcept {
  const auto has_end = [](int fd, const auto& get_name, const SocketAddress& wanted) {
    SocketAddress end;
    socklen_t size = sizeof end;
    return get_name(fd, end.get(), &size) == 0 && end == wanted;
  };
  const long table_size = descriptor_table_size();
  for (int fd = 0; fd < table_size; ++fd) {
    if (has_end(fd, getpeername, remote) && has_end(fd, getsockname, local)) {
      return fd;
    }
  }
  return -1;
}

}  // namespace libzap::fabric
