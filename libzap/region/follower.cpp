#include "libzap/region/follower.hpp"

#include "libzap/region/region.hpp"

namespace libzap::region {

void Follower::add(const std::shared_ptr<Region>& region) {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const auto& each) { return each.expired(); });
  regions_.push_back(region);
}

void Follower::wake() {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const auto& each) { return each.expired(); });
  if (!queued_ && !regions_.empty() && !client_.is_closed()) {
    client_.errands().add(
        [this, client = client_.shared_from_this()] { attempt([&] { follow_all(); }, set_error); });
    queued_ = true;
  }
}

// It waits for a daemon that is away for as long as that takes, but lets other errands have turns.
void Follower::follow_all() {
  constexpr std::chrono::milliseconds kPause{200};
  std::unique_lock lock(mutex_);
  queued_ = false;
  const auto regions = regions_;
  lock.unlock();
  for (const auto& each : regions) {
    try {
      if (const auto region = each.lock()) {
        region->follow(*client_.session());
      }
    } catch (const Lost&) {
      client_.pause_until(Clock::now() + kPause);
      wake();
      return;
    } catch (const Failure& refusal) {
      log(ZAP_LOG_INFO, refusal.what());  // the handle's next call meets it too
    }
  }
}

}  // namespace libzap::region
