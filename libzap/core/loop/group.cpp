#include "libzap/core/loop/group.hpp"

#include <algorithm>
#include <cstring>

#include "libzap/core/base/error.hpp"
#include "libzap/core/loop/affinity.hpp"

namespace libzap {
namespace {

Settings settings_of(const zap_group_options& options) {
  constexpr unsigned kShallowest = 8;
  constexpr unsigned kDeepest = 4096;
  Settings settings = Settings::from_environment();
  unsigned poll = 0;  // a C program can store any number in an enumeration
  std::memcpy(&poll, &options.poll, sizeof poll);
  if (poll > ZAP_POLL_BUSY) {
    throw Failure(ZAP_ERR_PARAMETER, "{} is not a waiting mode", poll);
  }
  if (options.queue_depth != 0 &&
      (options.queue_depth < kShallowest || options.queue_depth > kDeepest)) {
    throw Failure(ZAP_ERR_PARAMETER, "the queue depth must be from {} to {}", kShallowest,
                  kDeepest);
  }
  if (poll != ZAP_POLL_DEFAULT) {
    settings.set_poll(PollMode(poll - ZAP_POLL_SLEEP));
  }
  settings.callers_poll = settings.callers_poll && options.passive == 0;  // they turn its loop
  settings.queue_max = options.queue_max == 0 ? settings.queue_max : options.queue_max;
  settings.queue_depth = options.queue_depth;
  return settings;
}

}  // namespace

Settings settings_in(const Group* group) {
  return group == nullptr ? Settings::from_environment() : group->settings();
}

void check_may_wait(const Group* group) {
  if (IoThread::inside(group)) {
    throw Failure(ZAP_ERR_BUSY,
                  "a callback cannot wait for its own group; use another group, or a callback");
  }
}

Time deadline_after(int timeout_ms) {
  if (timeout_ms == 0) {
    return {};
  }
  return timeout_ms < 0 ? kNever : Clock::now() + std::chrono::milliseconds(timeout_ms);
}

Group::Group(const zap_group_options& options)
    : passive_(options.passive != 0), settings_(settings_of(options)) {}

Group& Group::make(const zap_group_options& options) {
  const auto group = std::make_shared<Group>(options);
  if (group->passive_ &&
      (options.threads != 0 || options.cpus != nullptr || options.numa_node != nullptr)) {
    throw Failure(ZAP_ERR_PARAMETER, "a passive group has no threads to count or place");
  }
  if (group->passive_) {
    group->threads_.emplace_back(group.get()).open();
  } else {
    try {
      for (const Affinity& affinity : place_threads(options)) {
        const std::lock_guard lock(process_mutex());
        group->threads_.emplace_back(group.get()).start("zap_group_io", 0, affinity);
      }
    } catch (...) {
      group->stop_threads();
      throw;
    }
  }
  return *(group->self_ = group);
}

void Group::check_own_process() const {
  if (fork_guard_.inherited()) {
    throw Failure(ZAP_ERR_ENDPOINT, "the group belongs to the parent process; make a new one");
  }
}

void Group::add_member(Runnable& member) {
  const std::lock_guard lock(members_mutex_);
  if (shutting_down_) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint's group has been freed");
  }
  members_.insert(&member);
}

void Group::remove_member(Runnable& member) {
  const std::lock_guard lock(members_mutex_);
  members_.erase(&member);
  emptied_.notify_all();
}

IoThread& Group::choose_thread() {
  IoThread& thread = *std::ranges::min_element(
      threads_, {}, [](IoThread& each) { return each.stats().endpoints.load(); });
  ++thread.stats().endpoints;
  return thread;
}

// False if there are none.
bool Group::abort_members() {
  std::unique_lock lock(members_mutex_);
  shutting_down_ = true;
  const std::vector<Runnable*> members(members_.begin(), members_.end());
  std::ranges::for_each(members, &Runnable::retain);
  lock.unlock();
  for (Runnable* member : members) {
    member->abort();
    member->release();
  }
  return !members.empty();
}

void Group::shut_down() {
  if (fork_guard_.inherited()) {
    return;
  }
  check_may_wait(this);
  // Again and again, as a peer that was arriving may since have become a request.
  while (abort_members()) {
    const Time next_round = deadline_after(10);
    if (passive_) {
      progress(next_round);
    } else {
      std::unique_lock lock(members_mutex_);
      emptied_.wait_until(lock, next_round, [&] { return members_.empty(); });
    }
  }
  stop_threads();
  const auto last = std::move(self_);
}

void Group::stop_threads() {
  for (IoThread& thread : threads_) {
    std::unique_lock lock(process_mutex());
    const bool must_join = thread.request_stop();
    lock.unlock();
    if (must_join) {
      thread.join(nullptr);
    }
    thread.drain();
  }
}

bool Group::drive_until(const std::function<bool()>& done, Time deadline) {
  check_own_process();
  check_may_wait(this);
  std::unique_lock lock(driver_mutex_);
  if (driven_) {
    ++waiters_;
    turned_.wait_until(lock, deadline, [&] { return !driven_ || done(); });
    --waiters_;
  }
  bool finished = done();
  if (driven_ || finished) {
    return finished;
  }
  driven_ = true;
  lock.unlock();
  do {
    if (loop().drive(deadline)) {
      ++eventful_turns_;
      if (waiters_ > 0) {
        const std::lock_guard telling(driver_mutex_);
        turned_.notify_all();
      }
    }
    finished = done();
  } while (!finished && (deadline == kNever || Clock::now() < deadline));
  loop().park();
  lock.lock();
  driven_ = false;
  turned_.notify_all();
  return finished;
}

void Group::wake() {
  if (passive_) {
    loop().interrupt();
  }
}

bool Group::progress(Time deadline) {
  return drive_until([this, before = eventful_turns_.load()] { return eventful_turns_ != before; },
                     deadline);
}

}  // namespace libzap
