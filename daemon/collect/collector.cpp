#include "daemon/collect/collector.hpp"

#include <algorithm>

#include "daemon/collect/provision.hpp"

namespace libzap::daemon {

Outcome Collector::configure(const Config& config) {
  context_.rights = FeedRights(config);
  const std::vector<std::shared_ptr<Upstream>> before = upstreams_;
  std::erase_if(upstreams_, [&](const auto& upstream) {
    const bool gone = std::ranges::count(config.collect, upstream->entry()) == 0;
    if (gone) {
      upstream->stop();
    }
    return gone;
  });
  return outcome_of([&] {
    for (const Collection& entry : config.collect) {
      if (std::ranges::count(upstreams_, entry, &Upstream::entry) == 0) {
        Upstream& added =
            *upstreams_.emplace_back(std::make_shared<Upstream>(context_, workers_, entry));
        for (const auto& earlier : before) {
          added.follow(*earlier);
        }
        added.start_round();
      }
    }
  });
}

void Collector::stop_upstreams() {
  for (const auto& upstream : std::exchange(upstreams_, {})) {
    upstream->stop();
  }
}

Task<> Collector::publish(Call& call, const region::PublishRequest& request) {
  constexpr std::chrono::milliseconds kLongestPeriod = std::chrono::days(1);
  std::optional<RemoteMap>& control_block = call.maps[0];
  std::optional<RemoteMap>& buffer = call.maps[1];
  if (!control_block || !buffer || buffer->size() == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "an offer must follow its two shares");
  }
  if (std::cmp_greater(request.every_ms, kLongestPeriod.count())) {
    throw Failure(ZAP_ERR_PARAMETER, "the interval can be at most a day");
  }
  Producer::Maps maps{std::move(*control_block), std::move(*buffer)};
  if (producers_.contains(request.name)) {
    co_await displace_producer(*call.peer, request.name);
  }
  const RegionPtr region = co_await provision(context_, request.name, maps.buffer.size(), nullptr,
                                              nullptr, call.peer->identity.name);
  if (!call.peer->is_logged_in()) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon has dropped this connection");
  }
  const auto producer =
      std::make_shared<Producer>(context_, region, call.peer, std::move(maps), request);
  published_[call.peer.get()].insert(request.name);
  producers_[request.name] = producer;
  producer->pull();
}

// A name in use goes to the newcomer only if its producer does not answer. The newcomer may be the
// same program, after a restart of its host that left the old connection looking alive.
Task<> Collector::displace_producer(const Peer& newcomer, const std::string& name) {
  constexpr std::chrono::seconds kPatience{2};
  const std::shared_ptr<Producer> holder = producers_.at(name);
  const Time asked = Clock::now();
  const std::shared_ptr<Pull> pull = holder->feed().request_pull();
  co_await outcome_of(pull->wait(kPatience));
  if (holder->feed().is_stopped()) {
    co_return;
  }
  if (holder->has_answered_since(asked) || &holder->peer() == &newcomer) {
    throw Failure(ZAP_ERR_EXISTS, "'{}' is already published by {}", name, holder->peer().text());
  }
  withdraw(holder->peer(), name, "another producer has taken its place");
  zap_abort(holder->peer().ep.get());  // so that the old producer hears of this, if it lives
}

bool Collector::publishes(const Peer& peer, const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() && &found->second->peer() == &peer;
}

void Collector::notify(const Peer& peer, const std::string& name) {
  if (publishes(peer, name)) {
    producers_.at(name)->pull();
  }
}

void Collector::withdraw(const Peer& peer, const std::string& name, const std::string& cause) {
  if (publishes(peer, name)) {
    log::info("'{}' is stale: {}", name, cause);
    published_[&peer].erase(name);
    producers_.extract(name).mapped()->feed().stop(cause);
  }
}

void Collector::withdraw_all(const Peer& peer, const std::string& cause) {
  for (const std::string& name : std::set(published_[&peer])) {
    withdraw(peer, name, cause);
  }
  published_.erase(&peer);
}

std::shared_ptr<Pull> Collector::request_pull(const Region& region) {
  const auto found = context_.feeds.find(&region);
  return found == context_.feeds.end() ? nullptr : found->second->request_pull();
}

}  // namespace libzap::daemon
