#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <set>

#include "transports/attachment.hpp"
#include "transports/rdma/device.hpp"

namespace libzap::rdma {

// A protection domain, and the maps that are registered in it. The connections that use it own it
// together, and any thread may call it.
//
// A registration's remote key would work on every connection in its domain. So where the device
// has type 2 memory windows, its connections share a domain, no registration allows remote access,
// and each peer gets a window that is tied to its queue pair. Elsewhere each has its own domain.
class Domain : Immovable {
 public:
  enum class Use : std::uint8_t { kSource, kReadTarget, kShare };

  static std::shared_ptr<Domain> for_connection(const std::shared_ptr<Device>& device,
                                                bool wants_windows);
  Domain(std::shared_ptr<Device> device, bool has_windows);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] ibv_pd* pd() const { return pd_.get(); }
  [[nodiscard]] bool has_windows() const { return has_windows_; }

  // These return a pinned map's registration. find() never waits, and returns null if there is none
  // yet. registration() then registers the map, and returns null if it is being unmapped.
  [[nodiscard]] ibv_mr* find(zap_map_t map, Use use) const;
  ibv_mr* registration(zap_map_t map, Use use);

  // Returns the flags of ibv_reg_mr(3) for what a map allows its peers.
  [[nodiscard]] unsigned remote_access(zap_map_t map) const;

  [[nodiscard]] std::uint64_t maps_registered() const { return maps_registered_; }

  MemoryRegion register_buffers(MutableBytes memory, unsigned remote_rights = 0);

 private:
  using Registration = Attachment<MemoryRegion>;

  [[nodiscard]] Use widen(Use use) const;
  [[nodiscard]] const void* owner(Use use) const { return &owners_[static_cast<std::size_t>(use)]; }
  void end_registration(zap_map_t map);
  std::unique_ptr<Registration> register_map(zap_map_t map, Use use);

  std::shared_ptr<Device> device_;
  Owned<ibv_pd, ibv_dealloc_pd> pd_;
  bool has_windows_;
  std::array<char, 3> owners_{};  // an address for each use, by which its hooks are found

  std::atomic<std::uint64_t> maps_registered_ = 0;  // ever

  std::mutex mutex_;  // never held across a registration, which can take seconds
  std::condition_variable changed_;
  std::set<zap_map_t> being_registered_;
  std::list<std::unique_ptr<Registration>> registrations_;
  SweepSchedule sweeps_;
};

}  // namespace libzap::rdma
