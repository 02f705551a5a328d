#include "daemon/collect/collector.hpp"

#include <algorithm>

namespace libzap::daemon {

Outcome Collector::configure(const std::vector<Collection>& entries) {
  std::erase_if(upstreams_, [&](const auto& upstream) {
    return std::ranges::count(entries, upstream->terms()) == 0;
  });
  return outcome_of([&] {
    for (const Collection& entry : entries) {
      if (std::ranges::count(upstreams_, entry, &Upstream::terms) == 0) {
        upstreams_.push_back(Upstream::start(means_, entry));
      }
    }
  });
}

void Collector::close() { upstreams_.clear(); }

// A name in use goes to the newcomer only if its producer does not answer: that may be the same
// program, after a restart of its host that left the old connection looking alive.
void Collector::publish(const CallPtr& call, const region::PublishRequest& offer,
                        const Done& done) {
  constexpr std::chrono::seconds kPatience{2};
  constexpr std::chrono::milliseconds kLongestPeriod = std::chrono::days(1);
  if (!call->maps[0] || !call->maps[1] || zap_map_len(call->maps[1].get()) == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "an offer must follow its two shares");
  }
  if (std::cmp_greater(offer.every_ms, kLongestPeriod.count())) {
    throw Failure(ZAP_ERR_PARAMETER, "the interval can be at most a day");
  }
  const auto found = producers_.find(offer.name);
  if (found == producers_.end()) {
    attach(call, offer, done);
    return;
  }
  const auto judge = [=, this, weak = std::weak_ptr(found->second), asked = Clock::now()] {
    const auto holder = weak.lock();
    if (holder && !holder->feed().is_stopped()) {
      if (holder->has_answered_since(asked) || holder->peer() == call->peer) {
        done(Failure(ZAP_ERR_EXISTS, "'{}' is already published by {}", offer.name,
                     holder->peer()->text()));
        return;
      }
      withdraw(*holder->peer(), offer.name, "another producer has taken its place");
      zap_abort(holder->peer()->ep.get());  // so that it hears of this, if it lives
    }
    attach(call, offer, done);
  };
  // Later, as it may destroy the producer that is answering.
  found->second->feed().demand(
      kPatience, [this, judge](const Outcome& /*outcome*/) { means_.loop.post(judge); });
}

void Collector::attach(const CallPtr& call, const region::PublishRequest& offer, const Done& done) {
  const auto start = [=, this] {
    if (call->peer->stage != Peer::Stage::kIn) {
      throw Failure(ZAP_ERR_NOT_CONNECTED, "the daemon has dropped this connection");
    }
    const auto producer =
        std::make_shared<Producer>(means_, means_.store.find(offer.name), *call, offer);
    producers_[offer.name] = producer;
    call->peer->published.insert(offer.name);
    producer->pull();
  };
  means_.store.provide(
      offer.name, zap_map_len(call->maps[1].get()), nullptr, nullptr,
      [start, done](const Outcome& failure) { done(failure ? failure : outcome_of(start)); });
}

void Collector::notify(const Peer& peer, const std::string& name) {
  if (peer.published.contains(name)) {
    producers_.at(name)->pull();
  }
}

void Collector::withdraw(Peer& peer, const std::string& name, const std::string& cause) {
  if (peer.published.erase(name) > 0) {
    log::info("'{}' is stale: {}", name, cause);
    producers_.extract(name).mapped()->feed().stop(cause);
  }
}

}  // namespace libzap::daemon
