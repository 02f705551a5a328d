#pragma once

#include <zap/transport.h>

#include <functional>

#include "support/immovable.hpp"

namespace libzap::test {

// While it lives, it can change what a plugin tells the core about each map that arrives. The core
// then lets through operations that only the map's owner can refuse.
class Forger : Immovable {
 public:
  explicit Forger(std::function<void(zap_notice&)> forge);
  ~Forger();
};

}  // namespace libzap::test
