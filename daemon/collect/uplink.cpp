#include "daemon/collect/uplink.hpp"

namespace libzap::daemon {

Task<region::Version> Uplink::refresh(const RemoteDaemon::RegionHandle& region, zap_copy_t copy) {
  refreshing_[copy] = zap_copy_moved_bytes(copy);
  try {
    const region::Version version = co_await RemoteDaemon::refresh(region, copy);
    refreshing_.erase(copy);
    note_answer();
    co_return version;
  } catch (const std::exception&) {
    refreshing_.erase(copy);
    throw;
  }
}

Task<Outcome> Uplink::work(Task<> step) {
  const auto end_work = [](Uplink* self) {
    --self->working_;
    self->note_answer();
  };
  ++working_;
  const std::unique_ptr<Uplink, void (*)(Uplink*)> working(this, end_work);
  co_return co_await outcome_of(std::move(step));
}

bool Uplink::has_got_on_since(Time time) {
  for (auto& [copy, moved] : refreshing_) {
    if (const std::uint64_t now = zap_copy_moved_bytes(copy); std::exchange(moved, now) != now) {
      note_answer();
    }
  }
  return working_ > 0 || answered_ >= time;
}

}  // namespace libzap::daemon
