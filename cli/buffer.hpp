#pragma once

#include <cstddef>
#include <zap/cxx/basics.hpp>

#include "support/bytes.hpp"
#include "support/immovable.hpp"
#include "support/shared_memory.hpp"

namespace libzap::cli {

// Zero-filled private pages, with a map through which operations use them. The code that submits
// those operations owns the buffer. Any thread may call its methods.
class Buffer : Immovable {
 public:
  // `access` is what peers may do with the map. Throws Error.
  explicit Buffer(std::size_t size, Access access = Access::kNone);

  [[nodiscard]] MutableBytes bytes() const { return {pages_.data(), pages_.size()}; }
  [[nodiscard]] zap_map_t map() const { return map_.get(); }
  [[nodiscard]] const Map& mapped() const { return map_; }

 private:
  Mapping pages_;
  Map map_;  // The map comes last, so that it is destroyed before its pages.
};

}  // namespace libzap::cli
