#include "daemon/service/service.hpp"

#include <algorithm>

#include "cli/program.hpp"

namespace libzap::daemon {
namespace {

std::vector<region::Method> handled_methods() {
  std::vector<region::Method> methods;
  for (const Handler& handler : handlers()) {
    methods.push_back(handler.method);
  }
  return methods;
}

void add_traffic(Service::TrafficByIdentity& to, const Peer& peer) {
  if (const zap_traffic more = peer.traffic(); more.read_bytes + more.written_bytes != 0) {
    zap_traffic& sum = to[peer.identity.name];
    sum = {sum.read_bytes + more.read_bytes, sum.written_bytes + more.written_bytes};
  }
}

}  // namespace

Service::Service(Scheduler& scheduler, Catalog& catalog, Checkpointer& checkpointer,
                 const Config& config, const Timeouts& timeouts, Status status, Rails rails)
    : scheduler_(scheduler),
      catalog_(catalog),
      login_timeout_(timeouts.login),
      access_(catalog, config),
      sessions_(scheduler.loop(), access_, timeouts.session),
      collector_(scheduler, catalog, registrar_, config),
      cluster_(config.cluster
                   ? std::make_unique<Cluster>(scheduler, catalog, checkpointer, enforcer_,
                                               registrar_, config, *config.cluster)
                   : nullptr),
      context_{scheduler,      catalog,           checkpointer,    access_,    enforcer_,
               authenticator_, sessions_,         collector_,      registrar_, fence_,
               cluster_.get(), std::move(status), std::move(rails)},
      acceptor_(scheduler.loop(), *this, config.io, handled_methods()) {
  acceptor_.set_limit(config.limits.connections);
  catalog.when_removed([this](const std::string& name) {
    for (const PeerPtr& peer : peers_) {
      peer->opened.erase(name);
    }
  });
}

void Service::on_arrival(const PeerPtr& peer) {
  peers_.insert(peer);
  fence_.add(peer);
  meters_.connections.add();
  log::debug("{} has arrived", peer->text());
  if (!peer->plain) {
    peer->login.deadline
        .emplace(scheduler_.loop(), [&late = *peer] { late.drop("it did not log in in time"); })
        .start(login_timeout_);
  } else if (access_.may_enter(*peer)) {
    peer->stage = Peer::Stage::kLoggedIn;
    acceptor_.accept(peer);
  } else {
    peer->stage = Peer::Stage::kShutOut;
    meters_.denials.add();
    acceptor_.reject(peer, fmt::format("access denied: {} may not read the region '{}'",
                                       peer->identity.name, kDefaultRegion));
  }
}

void Service::on_connected(const PeerPtr& peer) { scheduler_.spawn(share_default(peer)); }

// A plain peer does not say whether it will write, so one that may not write now can still read.
unsigned Service::plain_access(const Peer& peer, const Region& region) const {
  const unsigned allowed =
      access_.is_read_only() ? unsigned{ZAP_ACCESS_READ} : access_.access(peer, region);
  try {
    if ((allowed & ZAP_ACCESS_WRITE) != 0) {
      fence_.check_no_rival(peer, region.name());
    }
  } catch (const Failure& refusal) {
    log::warn("{} may only read: {}", peer.text(), refusal.what());
    return ZAP_ACCESS_READ;
  }
  return allowed;
}

// A plain peer makes no calls. It gets the default region unasked.
Task<> Service::share_default(PeerPtr peer) {
  const RegionPtr region = catalog_.find(kDefaultRegion);
  try {
    if ((access_.access(*peer, *region) & ZAP_ACCESS_WRITE) != 0) {
      co_await fence_.await_rivals(*peer, region->name());
    }
    for (zap_map_t registered = nullptr; peer->is_logged_in();) {
      if (region->is_moving()) {
        co_await region->move_ended();
        continue;
      }
      // A reload would have dropped a peer that has no access.
      const unsigned allowed = plain_access(*peer, *region);
      zap_map_t map = region->backing().map_for({}, allowed, {});
      if (map != registered && Registrar::is_needed(*peer, map)) {
        co_await registrar_.register_map(peer->ep.get(), map, ZAP_USE_SHARE);
        registered = map;
        continue;
      }
      AccessControl::record_grant(*peer, *region, allowed);
      if (!plain_user_) {
        plain_user_.emplace(region, region::Use());
      }
      region->backing().note_pointer();
      cli::check(zap_share(peer->ep.get(), map, nullptr, 0));
      break;
    }
  } catch (const std::exception& error) {
    if (zap_ep_connected(peer->ep.get()) != 0) {
      peer->drop(error.what());
    }
  }
}

// If not even the task can be made, the call answers for itself when it is destroyed.
void Service::on_call(const CallPtr& call) {
  meters_.calls.add();
  if (call->is_awaited()) {
    outcome_of([&] { scheduler_.spawn(answer(call)); });
  }
}

Task<std::string> Service::run(const Handler& handler, Call& call) {
  const bool was_announced = handler.is_announced && call.peer->has_announced_call();
  call.peer->announced_calls -= was_announced ? 1U : 0U;
  while (!was_announced && held_back_.contains(handler.kind) && !turns_away_) {
    co_await calls_changed_.wait();
  }
  require_stage(call, handler.stage);
  if (turns_away_ &&
      (handler.stage == Peer::Stage::kLoggedIn || handler.stage == Peer::Stage::kMember)) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon is restarting");
  }
  const auto end_call = [this](std::size_t* count) {
    --*count;
    calls_changed_.notify_all();
  };
  const std::unique_ptr<std::size_t, decltype(end_call)> counted(&++running_[handler.kind],
                                                                 end_call);
  co_return co_await handler.run(context_, call);
}

Task<> Service::answer(CallPtr call) {
  const Handler& handler = *std::ranges::find(handlers(), call->method, &Handler::method);
  try {
    const std::string reply = co_await run(handler, *call);
    call->reply(reply);
  } catch (const std::exception&) {
    const Failure failure = current_failure();
    if (failure.status() == ZAP_ERR_REMOTE_PERMISSION) {
      meters_.denials.add();
      log::warn("{}: {}", call->peer->address, failure.what());
      call->fail(access_.with_remedy(*call->peer, failure));
    } else {
      call->fail(failure);
    }
  }
}

void Service::on_end(const PeerPtr& peer) {
  log::debug("{} has left", peer->text());
  peer->stage = Peer::Stage::kShutOut;
  peer->login.deadline.reset();
  peer->ended.set();
  peers_.erase(peer);
  fence_.remove(peer);
  sessions_.detach(*peer);
  collector_.withdraw_all(*peer, "its producer's connection has ended");
  catalog_.discard_staged(peer.get());
  add_traffic(past_traffic_, *peer);
}

void Service::enforce(const Config& config, TaskGroup& steps) {
  access_.configure(config);
  acceptor_.set_limit(config.limits.connections);
  ask_to_return([&](const Region& region) { return catalog_.expire_ms_of(region) != 0; });
  enforcer_.enforce_all(steps);
  if (cluster_) {
    cluster_->reconfigure();
  }
  steps.spawn(await_answers());
}

Task<> Service::warn_of_restart() {
  ask_to_return([](const Region& /*region*/) { return true; });
  co_await await_answers();
}

// The end of a connection may discard a notice that the client has not read.
Task<> Service::await_answers() {
  constexpr std::chrono::milliseconds kPeriod{5};
  constexpr std::chrono::seconds kPatience{2};
  const Time deadline = Clock::now() + kPatience;
  while (Clock::now() < deadline && std::ranges::any_of(peers_, &Peer::has_unanswered_notice)) {
    co_await calls_changed_.wait(Clock::now() + kPeriod);
  }
}

// `is_at_risk` is called for each region that a client has open.
void Service::ask_to_return(const std::function<bool(Region&)>& is_at_risk) {
  for (const PeerPtr& peer : peers_) {
    if (peer->is_logged_in() && !peer->plain && !peer->is_side_rail() &&
        std::ranges::count_if(sessions_.of(*peer).handles.regions(),
                              [&](Region* region) { return is_at_risk(*region); }) > 0) {
      peer->notify(region::kReturnNotice);
    }
  }
}

Service::TrafficByIdentity Service::traffic() const {
  TrafficByIdentity all = past_traffic_;
  for (const PeerPtr& peer : peers_) {
    add_traffic(all, *peer);
  }
  return all;
}

Task<> Service::drain(Handler::Kind kind) {
  held_back_.insert(kind);
  constexpr std::chrono::milliseconds kPeriod{50};
  while (running_[kind] > 0 || std::ranges::any_of(peers_, &Peer::has_announced_call)) {
    co_await calls_changed_.wait(Clock::now() + kPeriod);
  }
}

void Service::turn_away() {
  turns_away_ = true;
  calls_changed_.notify_all();
  ask_to_return([&](Region& region) {  // the next configuration may give any region an expiry
    region.note_use(Clock::now() + sessions_.timeout());
    return true;
  });
}

// An operation that is refused is sent again, whereas one that is cut off may be left in doubt.
// The feeds stop first, as they write through the maps.
void Service::withdraw_memory() {
  collector_.stop_upstreams();
  for (const PeerPtr& peer : peers_) {
    collector_.withdraw_all(*peer, "its producer has not returned since the daemon restarted");
  }
  catalog_.visit_after("", [](const RegionPtr& region) {
    region->backing().renew_maps();
    return true;
  });
}

void Service::reopen() {
  held_back_.clear();
  turns_away_ = false;
  calls_changed_.notify_all();
}

Task<> Service::leave_cluster() {
  const Time deadline = Clock::now() + std::chrono::seconds(1);
  held_back_.insert(Handler::Kind::kCommit);
  while (running_[Handler::Kind::kCommit] > 0 && Clock::now() < deadline) {
    co_await calls_changed_.wait(deadline);
  }
  reopen();  // what was held back goes on only once the terms have ended
  co_await cluster_->leave();
}

void Service::disconnect_all() {
  if (cluster_) {
    cluster_->halt();
  }
  collector_.stop_upstreams();
  acceptor_.close();
  scheduler_.loop().run_until([this] { return acceptor_.connections() == 0; });
}

}  // namespace libzap::daemon
