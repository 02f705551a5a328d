// This host's RDMA ports and their addresses, as plain values.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/socket_address.hpp"

namespace libzap::rdma {

struct Interface {
  struct Assigned {
    SocketAddress address;
    unsigned prefix_bits = 0;
  };

  unsigned index = 0;
  std::string name;
  std::vector<unsigned char> hardware_address{};
  std::vector<Assigned> addresses{};
  bool ipv6_enabled = true;
};

enum class Fabric : std::uint8_t { kInfiniBand, kRoce, kIwarp };
enum class GidType : std::uint8_t { kInfiniBand, kRoceV1, kRoceV2 };

struct Gid {
  unsigned index = 0;
  in6_addr value{};
  GidType type{};
  unsigned interface = 0;  // its index; 0 if the kernel names none
};

struct Port {
  std::string device;
  unsigned number = 1;
  Fabric fabric{};
  std::string state = "ACTIVE";
  std::vector<Gid> gids{};
  unsigned mtu = 0;
  int numa_node = -1;

  [[nodiscard]] bool active() const { return state == "ACTIVE"; }
};

// An IP address through which the connection manager reaches a port. It points into its inventory.
struct Source {
  const Port* port;
  const Gid* gid;
  const Interface* interface;
  Interface::Assigned assigned;
  std::string pin{};  // the selector, if that named the GID
};

struct Inventory {
  std::vector<Port> ports;
  std::vector<Interface> interfaces;

  // These two return null if there is no match.
  [[nodiscard]] const Interface* interface_of(const Port& port, const Gid& gid) const;
  [[nodiscard]] const Port* port_of(unsigned interface) const;

  [[nodiscard]] std::vector<Source> sources() const;
};

const char* name_of(Fabric fabric);
const char* name_of(GidType type);
std::string text_of(const in6_addr& gid);

}  // namespace libzap::rdma
