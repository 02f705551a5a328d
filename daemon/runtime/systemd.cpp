#include "daemon/runtime/systemd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "daemon/runtime/log.hpp"
#include "support/failure.hpp"
#include "support/fd.hpp"

namespace libzap::daemon {

void notify_systemd(std::string_view state) {
  const char* variable = secure_getenv("NOTIFY_SOCKET");
  if (variable == nullptr || *variable == '\0') {
    return;
  }
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length =
      std::string_view(variable).copy(address.sun_path, sizeof address.sun_path);
  if (*variable == '@') {
    address.sun_path[0] = '\0';  // the abstract namespace
  }
  const Fd channel(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!channel || sendto(channel.get(), state.data(), state.size(), MSG_NOSIGNAL,
                         reinterpret_cast<const sockaddr*>(&address),
                         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) < 0) {
    log::warn("cannot notify the service manager at '{}': {}", variable, describe_errno(errno));
  }
}

}  // namespace libzap::daemon
