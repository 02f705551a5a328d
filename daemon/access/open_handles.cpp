#include "daemon/access/open_handles.hpp"

namespace libzap::daemon {

// A handle beyond the limit has no number here, and so stays open until the connection ends.
void OpenHandles::add(std::uint64_t number, const RegionPtr& region, const Peer& peer) {
  constexpr std::uint64_t kMostForARegion = 1024;
  if (number == 0 || by_number_.contains(number)) {
    return;
  }
  const region::Use none{peer.identity.name, peer.address};
  std::uint64_t& handles =
      by_region_.try_emplace(region.get(), region, none).first->second.use.handles;
  if (handles < kMostForARegion) {
    by_number_.emplace(number, region.get());
  }
  ++handles;
}

void OpenHandles::remove(std::uint64_t number) {
  if (const auto handle = by_number_.extract(number)) {
    const auto user = by_region_.find(handle.mapped());
    if (--user->second.use.handles == 0) {
      by_region_.erase(user);
    }
  }
}

void OpenHandles::clear() {
  for (const auto& [region, user] : by_region_) {
    region->backing().note_lost_client();
  }
  by_number_.clear();
  by_region_.clear();
}

std::vector<Region*> OpenHandles::regions() const {
  std::vector<Region*> all;
  all.reserve(by_region_.size());
  for (const auto& [region, user] : by_region_) {
    all.push_back(&user.region());
  }
  return all;
}

}  // namespace libzap::daemon
