#include "transports/rdma/domain.hpp"

#include <map>

#include "support/units.hpp"

namespace libzap::rdma {

unsigned Domain::remote_access(zap_map_t map) const {
  const bool reads = (zap_tp_map_access(map) & ZAP_ACCESS_READ) != 0;
  const bool writes = (zap_tp_map_access(map) & ZAP_ACCESS_WRITE) != 0;
  const bool atomics = reads && writes && device_->has_global_atomics();
  return (reads ? unsigned{IBV_ACCESS_REMOTE_READ} : 0U) |
         (writes ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U) |
         (atomics ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0U);
}

std::shared_ptr<Domain> Domain::for_connection(const std::shared_ptr<Device>& device,
                                               bool wants_windows) {
  if (!wants_windows || !device->has_windows()) {
    return std::make_shared<Domain>(device, false);
  }
  struct Shared {
    std::mutex mutex;
    std::map<const Device*, std::weak_ptr<Domain>> domains;
  };
  static auto* const shared = new Shared();  // I/O threads outlive exit handlers

  const std::lock_guard lock(shared->mutex);
  std::erase_if(shared->domains, [](const auto& each) { return each.second.expired(); });
  std::weak_ptr<Domain>& known = shared->domains[device.get()];
  std::shared_ptr<Domain> domain = known.lock();
  if (!domain) {
    known = domain = std::make_shared<Domain>(device, true);
  }
  return domain;
}

Domain::Domain(std::shared_ptr<Device> device, bool has_windows)
    : device_(std::move(device)), pd_(ibv_alloc_pd(device_->context())), has_windows_(has_windows) {
  if (!pd_) {
    throw device_->failure("cannot allocate a protection domain");
  }
}

// Returns the use to register for, so that one registration serves as many uses as it can without
// opening the map to more than it must.
Domain::Use Domain::widen(Use use) const {
  if (has_windows_) {
    return Use::kShare;
  }
  return use == Use::kReadTarget && !device_->is_iwarp() ? Use::kSource : use;
}

ibv_mr* Domain::find(zap_map_t map, Use use) const {
  const zap_hook* hook = zap_tp_find_hook(map, owner(widen(use)));
  hook = hook != nullptr ? hook : zap_tp_find_hook(map, owner(use));
  return hook == nullptr ? nullptr : static_cast<const Registration*>(hook)->get();
}

void Domain::end_registration(zap_map_t map) {
  const std::lock_guard lock(mutex_);
  being_registered_.erase(map);
  changed_.notify_all();
}

ibv_mr* Domain::registration(zap_map_t map, Use use) {
  if (ibv_mr* known = find(map, use)) {
    return known;
  }
  std::list<std::unique_ptr<Registration>> added(1);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !being_registered_.contains(map); });
  if (ibv_mr* existing = find(map, use)) {
    return existing;
  }
  sweeps_.sweep_if_due(registrations_, [](const auto& each) { return each->unmapped(); });
  being_registered_.insert(map);
  lock.unlock();
  try {
    added.front() = register_map(map, use);
  } catch (...) {
    end_registration(map);
    throw;
  }
  end_registration(map);
  if (!added.front()) {
    return nullptr;
  }
  ++maps_registered_;
  lock.lock();
  registrations_.splice(registrations_.end(), added);
  return registrations_.back()->get();
}

std::unique_ptr<Domain::Registration> Domain::register_map(zap_map_t map, Use use) {
  const std::size_t length = zap_map_len(map);
  const std::string what = fmt::format("cannot register {}", format_size(length));
  const std::string& name = device_->name();
  if (length > device_->limits().max_mr_size) {
    throw Failure(ZAP_ERR_RESOURCE, "{} on {}: it takes at most {} at once; use several maps", what,
                  name, format_size(device_->limits().max_mr_size));
  }
  const auto needs = [&](Use each) -> unsigned {
    if (each == Use::kShare) {
      return has_windows_ ? unsigned{IBV_ACCESS_MW_BIND} : remote_access(map);
    }
    const unsigned on_iwarp = device_->is_iwarp() ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U;
    return each == Use::kReadTarget ? on_iwarp | IBV_ACCESS_LOCAL_WRITE : 0U;
  };
  MemoryRegion region(
      ibv_reg_mr(pd(), zap_map_addr(map), length, needs(widen(use)) | IBV_ACCESS_LOCAL_WRITE));
  if (region) {
    return Registration::make(map, std::move(region), owner(widen(use)));
  }
  if (errno != EFAULT) {
    throw device_->failure(what);
  }
  region.reset(ibv_reg_mr(pd(), zap_map_addr(map), length, needs(use)));
  if (!region) {
    throw Failure(ZAP_ERR_MAPPING, "{} on {}: the memory is read-only, or is not there", what,
                  name);
  }
  return Registration::make(map, std::move(region), owner(use));
}

MemoryRegion Domain::register_buffers(MutableBytes memory, unsigned remote_rights) {
  MemoryRegion region(
      ibv_reg_mr(pd(), memory.data(), memory.size(), remote_rights | IBV_ACCESS_LOCAL_WRITE));
  if (!region) {
    const int error = errno;
    throw device_->failure(fmt::format("cannot register {} of buffers", format_size(memory.size())),
                           error);
  }
  return region;
}

}  // namespace libzap::rdma
