#include "transports/rdma/windows.hpp"

#include <algorithm>

#include "transports/rdma/key_lists.hpp"

namespace libzap::rdma {

std::size_t Windows::key_count(zap_map_t map) const {
  return domain_.has_windows() && reachable(map) && zap_map_len(map) > kLongestWindow
             ? blocks_in(address_of(zap_map_addr(map)), zap_map_len(map))
             : 1;
}

bool Windows::must_bind(zap_map_t map) const {
  if (!domain_.has_windows() || !reachable(map)) {
    return false;
  }
  const auto found = windows_.find(map);
  return found == windows_.end() || found->second.size() < key_count(map);
}

void Windows::bind(zap_map_t map, SendQueue::Batch& batch) {
  sweeps_.sweep_if_due(windows_, [](const auto& each) {
    return each.second.empty() || each.second.front().attachment->unmapped();
  });
  ibv_mr* region = domain_.registration(map, Domain::Use::kShare);
  MemoryWindow handle(ibv_alloc_mw(domain_.pd(), IBV_MW_TYPE_2));
  if (!handle) {
    throw domain_.device().failure("cannot allocate a memory window");
  }
  const std::uint32_t key = ibv_inc_rkey(handle->rkey);
  auto attachment = Attachment<MemoryWindow>::make(map, std::move(handle), nullptr);
  if (!attachment || region == nullptr) {
    return;
  }
  std::vector<Window>& windows = windows_[map];
  std::uint64_t start = address_of(zap_map_addr(map));
  std::uint64_t end = start + zap_map_len(map);
  if (key_count(map) > 1) {
    const std::uint64_t block = (start / kLongestWindow + windows.size()) * kLongestWindow;
    start = std::max(start, block);
    end = std::min(end, block + kLongestWindow);
  }
  windows.push_back({std::move(attachment), key});
  batch.add_bind(*windows.back().attachment->get(), key,
                 {region, start, end - start, domain_.remote_access(map)});
}

std::uint32_t Windows::key_for(zap_map_t map, std::size_t index) {
  if (!reachable(map)) {
    return 0;
  }
  if (domain_.has_windows()) {
    return windows_.at(map).at(index).key;
  }
  const ibv_mr* region = domain_.registration(map, Domain::Use::kShare);
  return region == nullptr ? 0 : region->rkey;
}

}  // namespace libzap::rdma
