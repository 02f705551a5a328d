// When the reconciler looks at a name. reconciler_steps.cpp has what it then does.
#include "daemon/cluster/reconciler.hpp"

#include <unordered_set>

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr std::size_t kMostAtOnce = 32;

}  // namespace

Reconciler::Reconciler(ClusterContext& context, Primary& primary, Sender& sender)
    : context_(context),
      primary_(primary),
      sender_(sender),
      timer_(context.scheduler.loop(), [this] { on_timer(); }) {}

void Reconciler::look_at(const std::string& name) {
  due_.insert(name);
  timer_.start(0ms);
}

void Reconciler::look_at_copies() {
  for (const auto& [region, copy] : context_.copies) {
    if (context_.is_draining() || copy->last_listing || copy->is_stray || !copy->fault.empty()) {
      look_at(region->name());
    }
  }
  for (const auto& [name, time] : planned_) {
    look_at(name);
  }
}

void Reconciler::look_at_all() {
  for (const RegionPtr& region : context_.catalog.list()) {
    look_at(region->name());
  }
  const std::string& self = context_.self.member;
  for (const auto& [name, placement] : context_.directory.regions()) {
    if (placement.index_of(self) || placement.has_other(self) || placement.is_being_made()) {
      look_at(name);
    }
  }
}

void Reconciler::plan(const std::string& name, Next next) {
  if (next == Next::kNever) {
    planned_.erase(name);
    return;
  }
  planned_[name] = Clock::now() + (next == Next::kLater ? context_.config.lease : kTick);
  if (!timer_.is_running()) {
    timer_.start(kTick);
  }
}

// Without etcd nothing can be settled.
void Reconciler::on_timer() {
  if (!context_.etcd.is_open()) {
    return;
  }
  if (!context_.membership.has_contact()) {
    timer_.start(kTick);
    return;
  }
  const Time now = Clock::now();
  std::erase_if(planned_, [&](const auto& each) {
    if (each.second <= now) {
      due_.insert(each.first);
    }
    return each.second <= now;
  });
  if (!planned_.empty() || !context_.directory.removals().empty()) {
    timer_.start(kTick);
  }
  for (std::size_t room = kMostAtOnce - workers_; room > 0 && !due_.empty(); --room) {
    context_.scheduler.spawn(work());
  }
  if (!is_forgetting_ && !context_.directory.removals().empty()) {
    context_.scheduler.spawn(forget_removals());
  }
}

Task<> Reconciler::work() {
  ++workers_;
  while (!due_.empty() && context_.etcd.is_open()) {
    std::string name = std::move(due_.extract(due_.begin()).value());
    co_await outcome_of(settle(std::move(name)));
  }
  --workers_;
}

Task<Reconciler::NameLock> Reconciler::lock(std::string name) {
  NameLock held{locks_[name].lock(), nullptr};
  if (!held.mutex) {
    const auto free_it = [this, name](const AsyncMutex* mutex) {
      locks_.erase(name);
      delete mutex;
    };
    locks_[name] = held.mutex = std::shared_ptr<AsyncMutex>(new AsyncMutex(), free_it);
  }
  held.guard = co_await held.mutex->acquire();
  co_return held;
}

Task<> Reconciler::settle(std::string name) {
  constexpr unsigned kMostSteps = 16;
  const NameLock held = co_await lock(name);
  try {
    Next next = Next::kNow;
    for (unsigned steps = 0; next == Next::kNow && steps < kMostSteps; ++steps) {
      next = co_await step(name);
    }
    plan(name, next);
  } catch (const std::exception& error) {
    const RegionPtr region = context_.catalog.find(name);
    const std::string fault =
        fmt::format("'{}' is not as the cluster has recorded it: {}", name, error.what());
    const bool is_new = !region || std::exchange(context_.copy_of(region)->fault, fault) != fault;
    if (is_new && context_.etcd.is_open()) {
      log::warn("{}", fault);
    }
    plan(name, is_new && region ? Next::kSoon : Next::kLater);
    throw;
  }
}

// The key of a removal goes only after the copy has.
Task<> Reconciler::forget_removals() {
  is_forgetting_ = true;
  const std::set<std::uint64_t> removals = context_.directory.removals();
  const std::unordered_set<std::uint64_t> in_use = context_.catalog.ids();
  TaskGroup steps(context_.scheduler);
  std::size_t started = 0;
  for (const std::uint64_t id : removals) {
    if (!in_use.contains(id) && ++started <= kMostAtOnce) {
      steps.spawn(context_.directory.forget_removal(id));
    }
  }
  const Outcome failure = co_await outcome_of(steps.join());
  if (failure || started == 0) {
    co_await outcome_of(context_.etcd.pause(1s));
  }
  is_forgetting_ = false;
}

}  // namespace libzap::daemon
