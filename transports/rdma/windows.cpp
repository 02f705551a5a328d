#include "transports/rdma/windows.hpp"

namespace libzap::rdma {

bool Windows::must_bind(zap_map_t map) const {
  return domain_.has_windows() && reachable(map) && !windows_.contains(map);
}

void Windows::bind(zap_map_t map, SendQueue::Batch& batch) {
  sweeps_.sweep_if_due(windows_, [](auto& each) { return each.second.attachment->unmapped(); });
  ibv_mr* region = domain_.registration(map, Domain::Use::kShare);
  Handle handle(ibv_alloc_mw(domain_.pd(), IBV_MW_TYPE_2));
  if (!handle) {
    throw domain_.device().failure("cannot allocate a memory window");
  }
  const std::uint32_t key = ibv_inc_rkey(handle->rkey);
  auto attachment = Attachment<Handle>::make(map, std::move(handle), nullptr);
  if (attachment && region != nullptr) {
    batch.add_bind(*attachment->get(), *region, domain_.remote_access(map), key);
    windows_.emplace(map, Window{std::move(attachment), key});
  }
}

std::uint32_t Windows::key_for(zap_map_t map) {
  if (!reachable(map)) {
    return 0;
  }
  if (domain_.has_windows()) {
    return windows_.at(map).key;
  }
  const ibv_mr* region = domain_.registration(map, Domain::Use::kShare);
  return region == nullptr ? 0 : region->rkey;
}

}  // namespace libzap::rdma
