#include "daemon/store/backing/segment.hpp"

#include "cli/program.hpp"

namespace libzap::daemon {

Segment::Segment(std::size_t size, For purpose) : size_(size), quota_(purpose) {
  void* memory = nullptr;
  cli::check(zap_alloc(&memory, size));
  memory_.reset(static_cast<unsigned char*>(memory));
  writable_.emplace(std::as_writable_bytes(bytes()), Access::kReadWrite);
  read_only_.emplace(std::as_writable_bytes(bytes()), Access::kRead);
}

zap_map_t Segment::map(unsigned access) const {
  const std::optional<Map>& map = access == region::kReadWrite ? writable_ : read_only_;
  return map ? map->get() : nullptr;
}

void Segment::revoke_maps() {
  writable_.reset();
  read_only_.reset();
}

}  // namespace libzap::daemon
