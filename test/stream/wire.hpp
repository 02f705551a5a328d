// The far end of a transport's pipe, with no protocol on it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::test {

// Nothing blocks. Each gives the number of bytes moved, or nothing once the other end has gone.
class Wire : Immovable {
 public:
  virtual ~Wire() = default;

  virtual std::optional<std::size_t> write(std::string_view bytes) = 0;
  virtual std::optional<std::size_t> read(char* into, std::size_t most) = 0;

  [[nodiscard]] virtual int socket() const { return -1; }  // of a plain one
};

// To a listener on 127.0.0.1, or for shm on a path. It returns after the pipe's own handshake.
std::unique_ptr<Wire> open_wire(const std::string& address);

// The socket beneath that, before any handshake.
Fd open_bare_socket(const std::string& address);

// With a receive buffer of a fixed size, so that a test can fill it.
Fd tcp_socket();

std::unique_ptr<Wire> wire_on(Fd socket);

// With the provider tcp.
std::unique_ptr<Wire> open_fabric_wire(const std::string& port);

inline std::string port_of(const std::string& address) {
  return address.substr(address.rfind(':') + 1);
}

}  // namespace libzap::test
