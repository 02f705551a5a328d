#pragma once

#include <zap/transport.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "transports/rdma/selector.hpp"

namespace libzap::rdma {

// What an address's options and the environment ask for.
struct Options {
  static constexpr std::array<const char*, 3> kNames{"dev", "tos", nullptr};

  std::vector<Selector> selectors;  // none for every device
  std::optional<std::uint8_t> tos;

  // Reads the link's options. Throws Failure, which quotes the option, if one is malformed.
  static Options of(zap_link_t link);
};

// Returns the selectors in ZAP_RDMA_DEVICE.
std::vector<Selector> selectors_from_environment();

// The traffic class and the source GID that one connection must use.
struct PathConstraints {
  std::optional<std::uint8_t> tos;
  std::string pin{};  // the selector that names `gid`, if any does
  unsigned gid = 0;
};

}  // namespace libzap::rdma
