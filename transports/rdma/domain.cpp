#include "transports/rdma/domain.hpp"

#include <unistd.h>

#include <map>

#include "support/units.hpp"

namespace libzap::rdma {

unsigned remote_access(zap_map_t map) {
  const unsigned access = zap_tp_map_access(map);
  return ((access & ZAP_ACCESS_READ) != 0 ? unsigned{IBV_ACCESS_REMOTE_READ} : 0U) |
         ((access & ZAP_ACCESS_WRITE) != 0 ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U);
}

std::shared_ptr<Domain> Domain::for_connection(ibv_context* device) {
  struct Shared {
    std::mutex mutex;
    std::map<std::pair<pid_t, ibv_context*>, std::weak_ptr<Domain>> domains;  // not a parent's
  };
  static auto* const shared = new Shared();  // I/O threads outlive exit handlers

  const std::lock_guard lock(shared->mutex);
  std::weak_ptr<Domain>& known = shared->domains[{getpid(), device}];
  std::shared_ptr<Domain> domain = known.lock();
  if (!domain) {
    domain = std::make_shared<Domain>(device);
    known = domain->has_windows() ? domain : nullptr;
  }
  return domain;
}

Domain::Domain(ibv_context* device) : pd_(ibv_alloc_pd(device)) {
  if (!pd_) {
    throw device_failure("cannot allocate a protection domain", device);
  }
  if (const int error = ibv_query_device(device, &limits_); error != 0) {
    throw device_failure("cannot read the limits", device, error);
  }
  // Type 2A will not do: a queue pair cannot be destroyed until its windows are invalidated. On
  // iWARP a read's target has a remote key, which must not work for other peers.
  has_windows_ = (limits_.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0 &&
                 limits_.max_mw > 0 && !is_iwarp(device->device);
}

ibv_mr* Domain::registration(zap_map_t map, Use use) {
  if (has_windows_ || (use == Use::kReadTarget && !is_iwarp(device()->device))) {
    use = Use::kSource;
  }
  const void* owner = &owners_[static_cast<std::size_t>(use)];
  if (const zap_hook* known = zap_tp_find_hook(map, owner)) {
    return static_cast<const Registration*>(known)->get();
  }
  const std::lock_guard lock(mutex_);
  if (const zap_hook* rival = zap_tp_find_hook(map, owner)) {
    return static_cast<const Registration*>(rival)->get();
  }
  sweeps_.sweep_if_due(registrations_, [](const auto& each) { return each->unmapped(); });
  auto added = Registration::make(map, register_map(map, use), owner);
  return added ? registrations_.emplace_back(std::move(added))->get() : nullptr;
}

MemoryRegion Domain::register_map(zap_map_t map, Use use) {
  const std::size_t length = zap_map_len(map);
  const std::string what = fmt::format("cannot register {}", format_size(length));
  if (length > limits_.max_mr_size) {
    throw Failure(ZAP_ERR_RESOURCE, "{} on {}: it takes at most {} at once; use several maps", what,
                  ibv_get_device_name(device()->device), format_size(limits_.max_mr_size));
  }
  unsigned flags = has_windows_ ? unsigned{IBV_ACCESS_MW_BIND} : 0U;
  flags |= use == Use::kShare ? remote_access(map) : 0U;
  flags |= use == Use::kReadTarget ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U;

  MemoryRegion region(ibv_reg_mr(pd(), zap_map_addr(map), length, flags | IBV_ACCESS_LOCAL_WRITE));
  if (!region && errno == EFAULT && (remote_access(map) & IBV_ACCESS_REMOTE_WRITE) == 0) {
    region.reset(ibv_reg_mr(pd(), zap_map_addr(map), length, flags));  // read-only memory
  }
  if (!region) {
    throw device_failure(what, device());
  }
  return region;
}

MemoryRegion Domain::register_buffers(MutableBytes memory) {
  MemoryRegion region(ibv_reg_mr(pd(), memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE));
  if (!region) {
    const int error = errno;
    throw device_failure(fmt::format("cannot register {} of buffers", format_size(memory.size())),
                         device(), error);
  }
  return region;
}

}  // namespace libzap::rdma
