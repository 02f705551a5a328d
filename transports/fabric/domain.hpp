#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "transports/attachment.hpp"
#include "transports/fabric/provider.hpp"

namespace libzap::fabric {

// A domain, and the maps that are registered in it. Each Endpoint has its own, because a key works
// throughout a domain. Any thread may use it.
class Domain : Immovable {
 public:
  Domain(Fabric fabric, fi_info& info);

  [[nodiscard]] fid_domain* get() const { return domain_.get(); }

  // Registers `memory`. Returns null, with errno set, if that fails.
  Fid<fid_mr> register_memory(Bytes memory, std::uint64_t access);

  // Returns a pinned map's registration for that kind of operation, which it makes at the first
  // call. Returns null if the map cannot be registered, and does not try again.
  fid_mr* registration(zap_map_t map, zap_op_kind kind);

 private:
  using Registration = Attachment<Fid<fid_mr>>;

  struct Registrations {
    std::unordered_map<zap_map_t, std::unique_ptr<Registration>> by_map;
    SweepSchedule sweeps;
  };

  [[gnu::noinline]] fid_mr* add(Registrations& known, zap_map_t map, std::uint64_t access);

  Fabric fabric_;
  Fid<fid_domain> domain_;
  std::atomic<std::uint64_t> last_key_ = 0;  // for a provider that does not choose them

  std::mutex mutex_;  // never held across a registration, which can take seconds
  Registrations shared_;
  Registrations sources_;
  Registrations targets_;
};

}  // namespace libzap::fabric
