// Where a listener's Unix socket is: at a path, or for a port in the abstract namespace.
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include <string>

#include "support/fd.hpp"
#include "support/socket_address.hpp"
#include "transports/plugin.hpp"

namespace libzap::shm {

class SocketName {
 public:
  // Throws Failure if `address` is another host's.
  SocketName(const sockaddr* address, socklen_t len);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name_); }
  [[nodiscard]] socklen_t size() const { return size_; }
  [[nodiscard]] const char* path() const { return name_.sun_path; }  // "" for a port

  // These return the two ends' addresses, which are empty for a path. A client has no address of
  // its own, and goes by the loopback's with port 0.
  [[nodiscard]] const SocketAddress& server() const { return server_; }
  [[nodiscard]] SocketAddress client() const;

  void set_port(std::uint16_t port);

 private:
  SocketAddress server_;
  sockaddr_un name_{AF_UNIX, {}};
  socklen_t size_ = sizeof name_;
};

Fd open_socket();

// Binds a socket to a name, and on destruction removes the file that binding made. The listener
// owns it, and uses it under the link's lock.
class Binding : Immovable {
 public:
  // Opens and binds `socket`, unless it is given. If the port is 0, this picks a free one. The file
  // of a server that has died is replaced.
  Binding(zap_link_t link, Fd& socket, const SocketName& name);
  ~Binding();

  [[nodiscard]] const SocketName& name() const { return name_; }

 private:
  void bind_port(const Fd& socket);
  void bind_path(const Fd& socket);

  zap_link_t link_;
  SocketName name_;
  struct stat file_{};
};

}  // namespace libzap::shm
