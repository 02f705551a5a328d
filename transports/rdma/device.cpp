#include "transports/rdma/device.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/units.hpp"
#include "transports/plugin.hpp"

namespace libzap::rdma {
namespace {

// Before Linux 5.12, a fork can leave the adapter with the child's copy of a registered page.
void guard_against_forks() {
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "on this kernel a fork can corrupt RDMA transfers, and this program has "
                  "registered memory without guarding against that; set RDMAV_FORK_SAFE=1");
  }
}

}  // namespace

std::string name_of(ibv_port_state state) {
  constexpr std::array kNames{"DOWN", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE"};
  const auto index = static_cast<std::size_t>(state);
  return kNames[index < kNames.size() ? index : 0];
}

std::shared_ptr<Device> Device::open(const std::string& name) {
  struct Open {
    std::mutex mutex;
    std::map<std::pair<pid_t, std::string>, std::weak_ptr<Device>> devices;  // not a parent's
  };
  static auto* const all = new Open();  // I/O threads outlive exit handlers

  const std::lock_guard lock(all->mutex);
  std::weak_ptr<Device>& known = all->devices[{getpid(), name}];
  std::shared_ptr<Device> device = known.lock();
  if (!device || device->take_fault(nullptr, nullptr)) {
    known = device = std::make_shared<Device>(name);
  }
  return device;
}

Device::Device(std::string name) : name_(std::move(name)) {
  guard_against_forks();
  const DeviceList devices;
  const auto found = std::ranges::find(devices.all(), name_, ibv_get_device_name);
  if (found == devices.all().end()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "the device {} was removed", name_);
  }
  context_.reset(ibv_open_device(*found));
  if (!context_) {
    const int error = errno;
    throw Failure(ZAP_ERR_RESOURCE, "cannot open {}: {}{}", name_, describe_errno(error),
                  error == EACCES || error == EPERM ? "; check the modes in /dev/infiniband" : "");
  }
  make_nonblocking(context_->async_fd);
  if (const int error = ibv_query_device(context(), &limits_); error != 0) {
    throw failure("cannot read the limits", error);
  }
}

// Type 2A will not do: a queue pair cannot be destroyed until its windows are invalidated. On iWARP
// a read's target has a remote key, which must not work for other peers. And Broadcom's driver sets
// the flag, while its provider cannot allocate a window.
bool Device::has_windows() {
  if ((limits_.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) == 0 || is_iwarp()) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  if (!has_windows_) {
    const Owned<ibv_pd, ibv_dealloc_pd> pd(ibv_alloc_pd(context()));
    const MemoryWindow window(pd ? ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2) : nullptr);
    if (!window) {
      log(ZAP_LOG_INFO, "{} has no memory windows: {}", name_, describe_errno(errno));
    }
    has_windows_ = window != nullptr;
  }
  return *has_windows_;
}

ibv_port_attr Device::port(std::uint8_t number) const {
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(context(), number, &attributes); error != 0) {
    throw failure("cannot read a port's state", error);
  }
  return attributes;
}

std::vector<ibv_gid_entry> Device::gids() const {
  std::size_t room = 0;
  for (unsigned number = 1; number <= limits_.phys_port_cnt; ++number) {
    room += static_cast<std::size_t>(port(static_cast<std::uint8_t>(number)).gid_tbl_len);
  }
  std::vector<ibv_gid_entry> entries(room);
  const ssize_t count = ibv_query_gid_table(context(), entries.data(), entries.size(), 0);
  if (count < 0) {
    throw failure("cannot read the GIDs", static_cast<int>(-count));
  }
  entries.resize(static_cast<std::size_t>(count));
  return entries;
}

Failure Device::failure(std::string_view what, int error) const {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  if ((error == ENOMEM || error == EPERM) && locked.rlim_cur != RLIM_INFINITY) {
    return {ZAP_ERR_RESOURCE, "{} on {}: the locked-memory limit is {}; raise it with ulimit -l",
            what, name_, format_size(locked.rlim_cur)};
  }
  return {ZAP_ERR_RESOURCE, "{} on {}: {}", what, name_, describe_errno(error)};
}

// Records the device's asynchronous events. Each is acknowledged at once, since a queue cannot be
// destroyed until then.
void Device::take_events() {
  for (ibv_async_event event{}; !gone_ && ibv_get_async_event(context(), &event) == 0;) {
    const ibv_async_event copy = event;
    ibv_ack_async_event(&event);
    switch (copy.event_type) {
      case IBV_EVENT_QP_REQ_ERR:
        // Soft-iWARP raises this when it cannot send the answer to a read, as when the peer has
        // just left. It ends the connection too, which is reported as any other end.
        if (!is_soft_iwarp()) {
          faults_.emplace(copy.element.qp, copy.event_type);
        }
        break;
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_ACCESS_ERR:
        faults_.emplace(copy.element.qp, copy.event_type);
        break;
      case IBV_EVENT_CQ_ERR:
        faults_.emplace(copy.element.cq, copy.event_type);
        break;
      case IBV_EVENT_DEVICE_FATAL:
        gone_ = true;
        break;
      default:  // a port that goes down may be back before the retries run out
        break;
    }
  }
}

std::optional<Failure> Device::take_fault(const void* queue_pair, const void* completion_queue) {
  const std::lock_guard lock(mutex_);
  take_events();
  std::optional<Failure> fault;
  for (const void* queue : {queue_pair, completion_queue}) {
    const auto event = faults_.extract(queue);
    if (event && event.mapped() == IBV_EVENT_QP_FATAL && is_iwarp()) {
      fault = Failure(ZAP_ERR_TRANSPORT,
                      "{} reports that it broke, as when the peer dies or has refused an access",
                      name_);
    } else if (event) {
      fault = Failure(ZAP_ERR_TRANSPORT, "{} {} ({})", name_,
                      event.mapped() == IBV_EVENT_QP_ACCESS_ERR ? "refused the peer an access"
                                                                : "reports a fault",
                      ibv_event_type_str(event.mapped()));
    }
  }
  if (gone_) {
    fault = Failure(ZAP_ERR_TRANSPORT, "the device {} has failed, or was removed", name_);
  }
  return fault;
}

void Device::mark_gone() {
  const std::lock_guard lock(mutex_);
  gone_ = true;
}

}  // namespace libzap::rdma
