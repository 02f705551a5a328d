#include "transports/fabric/domain.hpp"

#include "support/units.hpp"

namespace libzap::fabric {
namespace {

std::uint64_t access_for(zap_map_t map, zap_op_kind kind) {
  if (kind != ZAP_OP_SHARE) {
    return kind == ZAP_OP_READ ? FI_READ : FI_WRITE;
  }
  const unsigned rights = zap_tp_map_access(map);
  return ((rights & ZAP_ACCESS_READ) != 0 ? FI_REMOTE_READ : 0) |
         ((rights & ZAP_ACCESS_WRITE) != 0 ? FI_REMOTE_WRITE : 0);
}

}  // namespace

Domain::Domain(Fabric fabric, fi_info& info)
    : fabric_(std::move(fabric)), domain_(make<fid_domain>("cannot open a domain", [&](auto** out) {
        return fi_domain(fabric_.get(), &info, out, nullptr);
      })) {}

Fid<fid_mr> Domain::register_memory(Bytes memory, std::uint64_t access) {
  fid_mr* region = nullptr;
  errno = -gated([&] {
    return fi_mr_reg(get(), memory.data(), memory.size(), access, 0, ++last_key_, 0, &region,
                     nullptr);
  });
  return Fid<fid_mr>(errno == 0 ? region : nullptr);
}

fid_mr* Domain::registration(zap_map_t map, zap_op_kind kind) {
  Registrations& local = kind == ZAP_OP_READ ? targets_ : sources_;
  Registrations& known = kind == ZAP_OP_SHARE ? shared_ : local;
  std::unique_lock lock(mutex_);
  if (const auto found = known.by_map.find(map); found != known.by_map.end()) {
    return found->second->get();
  }
  lock.unlock();
  const std::uint64_t access = access_for(map, kind);
  return access == 0 || zap_map_len(map) == 0 ? nullptr : add(known, map, access);
}

// Registers `map`, and records it in `known`. If another thread has been quicker, this returns that
// thread's registration.
fid_mr* Domain::add(Registrations& known, zap_map_t map, std::uint64_t access) {
  auto region = register_memory(bytes_at(zap_map_addr(map), zap_map_len(map)), access);
  if (const int error = errno; !region) {
    log(ZAP_LOG_WARN,
        "a map of {} is not one-sided, as it cannot be registered: {}; check ulimit -l",
        format_size(zap_map_len(map)), fi_strerror(error));
  }
  auto attachment = Registration::make(map, std::move(region), nullptr);
  const std::lock_guard lock(mutex_);
  known.sweeps.sweep_if_due(known.by_map, [](const auto& each) { return each.second->unmapped(); });
  return attachment ? known.by_map.try_emplace(map, std::move(attachment)).first->second->get()
                    : nullptr;
}

}  // namespace libzap::fabric
