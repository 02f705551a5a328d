#include "daemon/store/segment.hpp"

#include "cli/program.hpp"

namespace libzap::daemon {

Segment::Segment(std::size_t size, For purpose)
    : share_(purpose), memory_(size, cli::kReadWrite, cli::Memory::Kind::kShared) {
  zap_map_t map = nullptr;
  cli::check(zap_map(&map, bytes().data(), size, ZAP_ACCESS_READ));
  read_only_.reset(map);
}

zap_map_t Segment::map(unsigned access) const {
  return access == cli::kReadWrite ? memory_.map() : read_only_.get();
}

void Segment::withdraw() {
  memory_.unmap();
  read_only_.reset();
}

}  // namespace libzap::daemon
