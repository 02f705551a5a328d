#include "libzap/region/follower.hpp"

#include "libzap/region/pointer.hpp"

namespace libzap::region {
namespace {

constexpr std::chrono::milliseconds kPause{200};  // between tries at a daemon that is away

}  // namespace

void Follower::add(const std::shared_ptr<Pointer>& pointer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(pointers_, [](const auto& each) { return each.expired(); });
  pointers_.push_back(pointer);
}

void Follower::wake() {
  const std::lock_guard lock(mutex_);
  std::erase_if(pointers_, [](const auto& each) { return each.expired(); });
  woken_ = true;
  if (!running_ && (!pointers_.empty() || client_.holdings().need_connection()) &&
      !client_.is_freed()) {
    client_.spawn(run(client_.shared_from_this()));
    running_ = true;
  }
}

// If there is no work, the task must end, and the next wake() starts another.
bool Follower::has_work() {
  const std::lock_guard lock(mutex_);
  running_ = std::exchange(woken_, false) && !client_.is_freed();
  return running_;
}

// `client` keeps this object alive.
Task<> Follower::run([[maybe_unused]] std::shared_ptr<Client> client) {
  while (has_work()) {
    try {
      co_await keep_session();
      co_await follow_all();
    } catch (const std::exception& error) {
      log(ZAP_LOG_INFO, error.what());  // the handle's next call tries again
    }
  }
}

Task<> Follower::keep_session() {
  while (client_.holdings().need_connection()) {
    try {
      co_await client_.connection();
      co_return;
    } catch (const ConnectionLost& lost) {
      log(ZAP_LOG_DEBUG, lost.what());
    }
    co_await client_.pause_until(Clock::now() + kPause);
  }
}

// It waits for a daemon that is away for as long as that takes. A member of a cluster also needs
// a moment after a restart in place, but may have given the region to another.
Task<> Follower::follow_all() {
  const Time patient_until = Clock::now() + 2 * client_.timeout();
  Pointers pointers;
  {
    const std::lock_guard lock(mutex_);
    pointers = pointers_;
  }
  for (std::size_t next = 0; next < pointers.size();) {
    bool lost = false;
    try {
      if (const auto pointer = pointers[next].lock()) {
        const ConnectionPtr connection = co_await client_.connection();
        co_await pointer->follow(*connection);
      }
    } catch (const ConnectionLost&) {
      lost = true;
    } catch (const Failure& refusal) {
      log(ZAP_LOG_INFO, refusal.what());  // the handle's next call meets it too
      lost = refusal.status() == ZAP_ERR_ROUTE && Clock::now() < patient_until;
    }
    if (lost) {
      co_await client_.pause_until(Clock::now() + kPause);
    }
    next = lost ? 0 : next + 1;
  }
}

}  // namespace libzap::region
