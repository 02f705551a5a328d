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

  // Throws Failure, quoting a bad one.
  static Options of(zap_link_t link);
};

// Those of ZAP_RDMA_DEVICE.
std::vector<Selector> selectors_from_environment();

// What one connection must honour.
struct PathConstraints {
  std::optional<std::uint8_t> tos;
  std::string pin{};  // the selector that names `gid`, if any does
  unsigned gid = 0;
};

}  // namespace libzap::rdma
