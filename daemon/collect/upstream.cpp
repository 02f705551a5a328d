#include "daemon/collect/upstream.hpp"

#include <algorithm>

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

region::PublishRequest schedule_of(const Collection& entry) {
  return {entry.from.front() + entry.region, static_cast<std::uint64_t>(entry.every.count()),
          entry.offset ? static_cast<std::uint64_t>(entry.offset->count()) : region::kAny};
}

}  // namespace

Upstream::Upstream(CollectContext& context, Workers& workers, const Collection& entry)
    : context_(context),
      entry_(entry),
      uplink_(workers, entry_),
      ticker_(context.scheduler.loop(), schedule_of(entry), [this](const Ticker::Tick& tick) {
        for (const auto& [name, member] : members_) {
          if (Feed* feed = member.mirror->feed()) {
            feed->on_tick(tick);
            feed->begin();
          }
        }
        start_round();
      }) {}

void Upstream::follow(const Upstream& earlier) {
  for (const auto& [name, member] : earlier.members_) {
    if (earlier.stopped_ && member.last_error.empty() &&
        entry_.from.front() == earlier.entry_.from.front() && matches_name(entry_.region, name) &&
        entry_.name_here(name) == earlier.entry_.name_here(name)) {
      member_for(name).mirror->follow(*member.mirror);
    }
  }
}

void Upstream::start_round() {
  round_due_ = true;
  if (!running_ && !stopped_) {
    context_.scheduler.spawn(run_rounds(shared_from_this()));
  }
}

void Upstream::stop() {
  const Failure cause(ZAP_ERR_NOT_CONNECTED, "it is no longer collected");
  stopped_ = true;
  uplink_.note_failure(cause);
  for (const auto& [name, member] : members_) {
    member.mirror->stop(cause.what());
  }
  context_.scheduler.spawn(disconnect(shared_from_this()));
}

Task<> Upstream::disconnect(std::shared_ptr<Upstream> self) {
  co_await self->uplink_.daemon.disconnect();
}

std::string Upstream::last_error() const {
  const auto failing = std::ranges::find_if(
      members_, [](const auto& named) { return !named.second.last_error.empty(); });
  return !source_error_.empty() || failing == members_.end() ? source_error_
                                                             : failing->second.last_error;
}

// Keeps the cause of a failure, and logs it if it is new.
void Upstream::report(std::string& kept, const Outcome& failure) const {
  const char* cause = failure ? failure->what() : "";
  if (std::exchange(kept, cause) != cause && failure && !stopped_) {
    log::warn("cannot collect {}: {}", entry_.title(), cause);
  }
}

Upstream::Member& Upstream::member_for(const std::string& name) {
  if (!members_.contains(name)) {
    auto mirror =
        std::make_unique<Mirror>(context_, entry_, uplink_, name, [this] { start_round(); });
    members_.emplace(name, Member{std::move(mirror)});
  }
  return members_.at(name);
}

Task<> Upstream::run_rounds(std::shared_ptr<Upstream> self) {
  const auto mark_idle = [](Upstream* upstream) { upstream->running_ = false; };
  const std::unique_ptr<Upstream, void (*)(Upstream*)> running(self.get(), mark_idle);
  self->running_ = true;
  // A region that is named in full is there from the start, to say why it is empty.
  if (!std::exchange(self->started_, true)) {
    if (!self->entry_.is_pattern()) {
      self->member_for(self->entry_.region);
    }
    for (const auto& [name, member] : self->members_) {
      co_await outcome_of(member.mirror->provide_feed(0));
    }
  }
  while (std::exchange(self->round_due_, false) && !self->stopped_) {
    co_await self->run_round();
  }
}

// While the uplink is down, each pull fails at once with its cause.
Task<> Upstream::run_round() {
  for (const auto& [name, member] : members_) {
    if (Feed* feed = member.mirror->feed()) {
      feed->begin();
    }
  }
  if (uplink_.failure()) {
    co_await recover();
  }
  const Outcome failure = co_await outcome_of(find_regions());
  if (failure) {
    uplink_.note_failure(*failure);
  }
  if (failure || members_.empty()) {
    report(source_error_, uplink_.failure());
  }
  for (auto next = members_.begin(); next != members_.end() && !stopped_;) {
    const auto member = next++;
    member->second.pull_due = true;
    if (!member->second.pulling) {
      context_.scheduler.spawn(run_pulls(shared_from_this(), member));
    }
  }
  if (failure) {
    co_await uplink_.daemon.disconnect();
  }
}

// Nothing of the failed connection is left when this returns.
Task<> Upstream::recover() {
  co_await uplink_.daemon.disconnect();
  while (pulling_ > 0) {
    co_await pull_ended_.wait();
  }
  for (const auto& [name, member] : members_) {
    member.mirror->close_handle();
  }
  if (!stopped_) {
    uplink_.reset();
  }
}

Task<> Upstream::find_regions() {
  uplink_.check();
  if (!uplink_.daemon.has_client()) {
    co_await uplink_.daemon.connect(entry_);
    next_listing_ = {};
  }
  if (Clock::now() < next_listing_) {
    co_return;
  }
  next_listing_ = Clock::now() + std::clamp<std::chrono::milliseconds>(5 * entry_.every, 1s, 1min);
  if (!entry_.is_pattern()) {
    member_for(entry_.region).mirror->set_info(std::nullopt);
    co_return;
  }
  const std::vector<RemoteDaemon::Info> all = co_await uplink_.daemon.list();
  for (auto& [name, member] : members_) {
    member.listed = false;
  }
  for (const RemoteDaemon::Info& info : all) {
    if ((info.flags & ZAP_REGION_VERSIONED) != 0 && matches_name(entry_.region, info.name)) {
      Member& member = member_for(info.name);
      member.listed = true;
      member.mirror->set_info(info);
    }
  }
}

// A region that is no longer listed is pulled once more, to learn what has become of it.
Task<> Upstream::run_pulls(std::shared_ptr<Upstream> self, Members::iterator member) {
  Member& state = member->second;
  bool is_gone = false;
  const auto end_pulls = [&](Upstream* upstream) {
    state.pulling = false;
    if (is_gone) {
      upstream->members_.erase(member);
    }
    --upstream->pulling_;
    upstream->pull_ended_.notify_all();
  };
  const std::unique_ptr<Upstream, decltype(end_pulls)> pulling(self.get(), end_pulls);
  ++self->pulling_;
  state.pulling = true;
  while (std::exchange(state.pull_due, false) && !is_gone) {
    const Mirror::Result result = co_await state.mirror->pull();
    self->report(self->source_error_, self->uplink_.failure());
    if (self->uplink_.failure()) {
      co_await self->uplink_.daemon.disconnect();
    } else if (self->entry_.is_pattern() && result.is_missing &&
               (result.was_removed || !state.listed)) {
      state.mirror->stop("its source no longer has it");
      is_gone = true;
    } else {
      self->report(state.last_error, result.failure);
    }
  }
}

}  // namespace libzap::daemon
