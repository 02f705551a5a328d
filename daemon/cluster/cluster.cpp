#include "daemon/cluster/cluster.hpp"

#include "daemon/cluster/advertising.hpp"
#include "daemon/cluster/answers.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;

Cluster::Cluster(Scheduler& scheduler, Catalog& catalog, Checkpointer& checkpointer,
                 Enforcer& enforcer, Registrar& registrar, const Config& config, ClusterConfig own)
    : config_(config),
      own_(std::move(own)),
      etcd_(scheduler.loop(), own_),
      directory_(etcd_, own_,
                 {[this](const std::string& name) { on_region(name); },
                  [this] { reconciler_.look_at_copies(); }, [this] { reconciler_.look_at_all(); }}),
      membership_(etcd_, directory_, own_, catalog.epoch(),
                  [this] { reconciler_.look_at_copies(); }),
      links_(directory_, catalog.workers(), registrar, config, own_),
      context_{scheduler,
               catalog,
               checkpointer,
               enforcer,
               registrar,
               own_,
               etcd_,
               directory_,
               membership_,
               links_,
               {own_.member, catalog.epoch()},
               [this](const std::string& name) { reconciler_.look_at(name); }} {
  catalog.set_registry(*this);
}

void Cluster::on_region(const std::string& name) {
  const Placement* placement = directory_.find(name);
  if (context_.catalog.is_taken(name) || placement == nullptr || placement->index_of(own_.member)) {
    reconciler_.look_at(name);
  }
}

void Cluster::start(std::vector<std::string> addresses) {
  membership_.record().member.addresses = std::move(addresses);
  reconfigure();
  resume();
}

void Cluster::reconfigure() {
  etcd_.set_endpoints(config_.cluster.value_or(own_).etcd);
  membership_.record().memory_limit = config_.limits.memory;
  membership_.record().rights = digest_of_rights(config_);
  membership_.publish();
  reconciler_.look_at_all();
}

void Cluster::resume() {
  etcd_.open();
  context_.scheduler.spawn(directory_.follow());
  context_.scheduler.spawn(membership_.run());
  reconciler_.look_at_all();
}

// The record of a run that has crashed stays until its lease has ended.
Task<> Cluster::await_entry() {
  const Time patient_until = Clock::now() + own_.lease;
  const std::size_t tries = own_.etcd.size() + 1;
  while (!membership_.has_contact()) {
    const Outcome& failure = membership_.failure();
    const Time refused_since = membership_.refused_since();
    if (failure && refused_since != kNever && Clock::now() > refused_since + own_.lease + 2s) {
      throw Failure(*failure);
    }
    if (failure && refused_since == kNever && membership_.tries() >= tries &&
        Clock::now() > patient_until - own_.lease / 2) {
      log::warn("{}. It serves only 'default' until it has joined", membership_.fault());
      co_return;
    }
    co_await etcd_.pause(5ms);
  }
  while (!reconciler_.is_idle() && Clock::now() < patient_until) {
    co_await etcd_.pause(5ms);
  }
}

void Cluster::end_terms() {
  for (const auto& [region, copy] : context_.copies) {
    primary_.end_term(*copy);
  }
}

Task<> Cluster::leave() {
  end_terms();
  co_await membership_.leave();
}

void Cluster::halt() {
  end_terms();
  etcd_.close();
  membership_.publish();  // which wakes it
  links_.close();
}

void Cluster::check_may_restart() const {
  if (membership_.has_joined() && !membership_.has_contact()) {
    throw Failure(ZAP_ERR_BUSY, "{}", membership_.fault());
  }
  if (context_.is_draining() && sender_.is_busy()) {
    throw Failure(ZAP_ERR_BUSY, "regions are moving off this member; wait for zapctl drain");
  }
}

void Cluster::forget(const Region& region) {
  if (const auto copy = context_.copies.extract(&region)) {
    primary_.end_term(*copy.mapped());
  }
}

// No other member can take over a region without replicas, so that needs no lease.
std::optional<std::uint64_t> Cluster::served_shard(const Region& region) const {
  if (region.name() == kDefaultRegion) {
    return 0;
  }
  const Placement* placement = context_.record_of(region);
  const Copy* copy = context_.find_copy(region);
  if (placement == nullptr || (copy != nullptr && copy->is_withdrawn)) {
    return std::nullopt;
  }
  const bool has_lease = copy != nullptr && copy->term != 0 && primary_.has_tenure(*copy) &&
                         copy->registration == membership_.registration() &&
                         membership_.read_lease_left() > 0ms;
  return placement->is_replicated() && !has_lease ? std::nullopt : context_.own_index(*placement);
}

Failure Cluster::redirection(const std::string& name) const {
  return {ZAP_ERR_ROUTE, "the member '{}' does not serve '{}' at present{}", own_.member, name,
          membership_.has_contact() ? "" : ", as " + membership_.fault()};
}

void Cluster::describe(const Region& region, region::Description& description) const {
  if (const Placement* placement = context_.record_of(region)) {
    describe_spread(*placement, description);
    if (const Copy* copy = context_.find_copy(region); copy != nullptr && served_shard(region)) {
      description.term = copy->term;
      description.lease_ms = static_cast<std::uint64_t>(membership_.read_lease_left().count());
    }
  }
}

bool Cluster::has_rights(const std::function<bool(const region::Rights&)>& test) const {
  return std::ranges::any_of(directory_.regions(), [&](const auto& each) {
    return !each.second.spec.rights.empty() && test(each.second.spec.rights);
  });
}

Task<> Cluster::commit(RegionPtr region, std::uint64_t token, VersionedBacking::Commit commit) {
  const CopyPtr copy = context_.copy_of(region);
  const AsyncMutex::Guard turn = co_await copy->commits.acquire();
  const Placement* placement = context_.record_of(*region);
  if (placement == nullptr || !served_shard(*region)) {
    copy->versions()->release(token);
    throw region::lapsed(region->name());
  }
  if (placement->is_replicated()) {
    co_await primary_.commit(*copy, token, commit);
  } else {
    co_await copy->versions()->commit(token, commit);
  }
}

Task<> Cluster::sync_replicas(RegionPtr region) {
  const Placement* placement = context_.record_of(*region);
  if (placement != nullptr && placement->is_replicated()) {
    const CopyPtr copy = context_.copy_of(region);
    const AsyncMutex::Guard turn = co_await copy->commits.acquire();
    co_await primary_.sync(*copy);
  }
}

Task<> Cluster::resize(RegionPtr region, std::uint64_t size, Task<> resizing) {
  const CopyPtr copy = context_.copy_of(region);
  AsyncMutex::Guard turn = co_await copy->commits.acquire();
  if (!served_shard(*region)) {
    throw redirection(region->name());
  }
  Outcome failure;
  if (primary_.has_tenure(*copy) && size > region->size()) {
    failure = co_await outcome_of(primary_.make_room(*copy, size));
  }
  if (!failure) {
    failure = co_await outcome_of(std::move(resizing));
  }
  turn.reset();
  const Outcome unsettled = co_await outcome_of(changes_.settle(region->name()));
  throw_if(failure);
  if (unsettled) {
    throw Failure(unsettled->status(), "'{}' has its new size, but {}", region->name(),
                  unsettled->what());
  }
  if (!served_shard(*region)) {  // it has moved to another member meanwhile
    throw redirection(region->name());
  }
}

void Cluster::check_may_go_on() const {
  if (!membership_.has_contact()) {
    throw Failure(ZAP_ERR_ROUTE, "{}; it will be {} once etcd is back", membership_.fault(),
                  context_.is_draining() ? "draining" : "up");
  }
}

Task<> Cluster::set_draining(bool drains, const std::function<bool()>& is_wanted) {
  co_await context_.refresh(kDefaultRegion);
  const auto state = drains ? MemberRecord::State::kDraining : MemberRecord::State::kUp;
  if (std::exchange(membership_.record().state, state) != state) {
    log::info("this member is {} being drained", drains ? "now" : "no longer");
    membership_.publish();
  }
  const auto is_published = [this] {
    const MemberRecord* own = directory_.member(own_.member);
    return own != nullptr && own->state == membership_.record().state;
  };
  while (!is_published()) {
    co_await etcd_.pause(5ms);
    check_may_go_on();
  }
  if (drains) {
    co_await await_emptiness(is_wanted);
  }
}

// A failure counts only when nothing has moved for a while, as another member may take the copy.
std::string Cluster::obstacle_to_drain(const RegionPtr& region, const Placement& placement,
                                       bool is_overdue) {
  const CopyPtr copy = context_.copy_of(region);
  if (placement.is_replicated() && sender_.missing_replicas(placement) == 0) {
    return "";
  }
  const std::string obstacle = sender_.obstacle(*copy, placement);
  if (obstacle.empty()) {
    return is_overdue ? copy->fault : "";
  }
  return fmt::format("'{}' cannot move, as {}", region->name(), obstacle);
}

Task<> Cluster::await_emptiness(const std::function<bool()>& is_wanted) {
  std::size_t left_before = 0;
  for (Time moved_at = Clock::now(); is_wanted();) {
    co_await etcd_.pause(50ms);
    check_may_go_on();
    if (!context_.is_draining()) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "the drain of '{}' has been undone", own_.member);
    }
    std::size_t left = 0;
    std::vector<std::string> obstacles;
    for (const RegionPtr& region : context_.catalog.list()) {
      const Placement* placement = context_.record_of(*region);
      if (placement != nullptr && context_.own_index(*placement)) {
        ++left;
        obstacles.push_back(
            obstacle_to_drain(region, *placement, Clock::now() > moved_at + own_.lease));
      }
    }
    if (left == 0) {
      co_return;
    }
    if (std::ranges::count(obstacles, "") == 0) {
      throw Failure(ZAP_ERR_BUSY, "the member '{}' stays draining, and still has {} region{}: {}",
                    own_.member, left, left == 1 ? "" : "s", obstacles.front());
    }
    moved_at = std::exchange(left_before, left) == left ? moved_at : Clock::now();
  }
}

}  // namespace libzap::daemon
