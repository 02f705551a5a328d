#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/immovable.hpp"
#include "transports/rdma/verbs.hpp"

namespace libzap::rdma {

// Owns the list of the devices that libibverbs sees at the time of its construction.
class DeviceList {
 public:
  [[nodiscard]] std::span<ibv_device*> all() const {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  Owned<ibv_device*, ibv_free_device_list> list_{ibv_get_device_list(&count_)};
};

// An open device, which the connections on it share, and which any thread may use. The plugin opens
// it rather than librdmacm, so that no other library takes its asynchronous events, and so that it
// closes when its last connection does.
class Device : Immovable {
 public:
  // Opens the named device, or returns the instance that is open already. Throws Failure.
  static std::shared_ptr<Device> open(const std::string& name);
  explicit Device(std::string name);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const ibv_device_attr& limits() const { return limits_; }
  [[nodiscard]] bool is_iwarp() const { return rdma::is_iwarp(context_->device); }

  // Soft-iWARP's TCP socket is the kernel's, which no program can abort. It goes on sending after
  // its connection has been closed, or its process killed.
  [[nodiscard]] bool is_soft_iwarp() const {
    constexpr std::uint32_t kItsVendor = 0x626d74;
    return limits_.vendor_id == kItsVendor;
  }

  // Returns whether type 2B memory windows work on the device. The first call tries one.
  bool has_windows();

  // Returns whether the device's atomics are atomic against the processor, and may be posted to any
  // peer's.
  [[nodiscard]] bool has_global_atomics() const {
    return has_atomics() && limits_.atomic_cap == IBV_ATOMIC_GLOB;
  }
  // Returns whether the device can post atomics. On iWARP they are an extension, which no handshake
  // agrees and which a provider may lack.
  [[nodiscard]] bool has_atomics() const {
    return limits_.atomic_cap != IBV_ATOMIC_NONE && !is_iwarp();
  }

  [[nodiscard]] ibv_port_attr port(std::uint8_t number) const;
  [[nodiscard]] std::vector<ibv_gid_entry> gids() const;

  // Returns a Failure that says why `what` failed on this device. It names the locked-memory limit
  // where that is the likely cause.
  [[nodiscard]] Failure failure(std::string_view what, int error = errno) const;

  // Takes the device's asynchronous events, and then returns the fault of the device, or that of
  // one of these queues, which it forgets. It must be called once they have been destroyed, too.
  std::optional<Failure> take_fault(const void* queue_pair, const void* completion_queue);

  // Marks the device as failed for good. A new device may take its name.
  void mark_gone();

 private:
  void take_events();

  std::string name_;
  Owned<ibv_context, ibv_close_device> context_;
  ibv_device_attr limits_{};

  std::mutex mutex_;
  bool gone_ = false;
  std::optional<bool> has_windows_;
  std::map<const void*, ibv_event_type> faults_;
};

// Returns the name of a port's state, such as "ACTIVE" or "DOWN".
std::string name_of(ibv_port_state state);

}  // namespace libzap::rdma
