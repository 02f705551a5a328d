#pragma once

#include "support/immovable.hpp"

namespace libzap::test {

// While one lives, the real RDMA device describes itself to the plugin as a lesser one. The data
// still moves through the real device.
struct DeviceMask : Immovable {
  struct Limits {
    bool windows = true;
  };

  explicit DeviceMask(const Limits& limits);
  ~DeviceMask();
};

}  // namespace libzap::test
