#include "daemon/collect/upstream.hpp"

#include "daemon/collect/courier.hpp"

namespace libzap::daemon {

struct Upstream::Delivery : std::shared_ptr<Courier::Parcel> {};

Upstream::Upstream(const Feed::Means& means, const Collection& terms)
    : means_(means),
      terms_(terms),
      ticker_(means.loop,
              {terms.from.front() + terms.region, static_cast<std::uint64_t>(terms.every.count()),
               terms.offset ? static_cast<std::uint64_t>(terms.offset->count()) : region::kAny},
              [this](const Ticker::Tick& tick) {
                for (const auto& [name, feed] : feeds_) {
                  feed->on_tick(tick);
                  feed->begin();
                }
                start_round();
              }) {}

Upstream::~Upstream() {
  if (courier_) {
    courier_->dismiss();
  }
}

std::shared_ptr<Upstream> Upstream::start(const Feed::Means& means, const Collection& terms) {
  auto upstream = std::make_shared<Upstream>(means, terms);
  Upstream* self = upstream.get();  // which dismisses the courier before it goes
  self->courier_ = Courier::hire(means.loop, terms, means.store.epoch(),
                                 {[self](const auto& parcel) { self->receive({parcel}); },
                                  [self](const Outcome& failure) { self->end_round(failure); }});
  if (terms.is_pattern()) {
    self->start_round();
  } else {  // it is there from the start, to say why it is empty
    self->in_round_ = true;
    self->with_feed(terms.region, 0, [self](const Outcome& /*failure*/) {
      self->in_round_ = false;
      self->start_round();
    });
  }
  return upstream;
}

void Upstream::start_round() {
  again_ = std::exchange(in_round_, true);
  if (again_) {
    return;
  }
  for (const auto& [name, feed] : feeds_) {
    feed->begin();
    awaited_.insert(name);
  }
  courier_->start_round(means_.store.limits().memory);
}

void Upstream::end_round(const Outcome& failure) {
  for (const std::string& name : std::exchange(awaited_, {})) {
    feeds_.at(name)->end(
        failure.value_or(Failure(ZAP_ERR_REMOTE_MAP, "its source no longer has it")));
    if (!failure) {
      feeds_.at(name)->stop("its source no longer has it");
      feeds_.erase(name);
    }
  }
  new_trouble_ = failure ? failure->what() : new_trouble_;
  if (std::exchange(trouble_, new_trouble_) != new_trouble_ && !new_trouble_.empty()) {
    log::warn("cannot collect {}: {}", terms_.title(), trouble_);
  }
  new_trouble_.clear();
  in_round_ = false;
  if (again_) {
    start_round();
  }
}

// `then` is not called once this is gone.
void Upstream::with_feed(const std::string& name, std::uint64_t size, const Done& then) {
  const std::string local = terms_.name_here(name);
  const auto attach = [this, weak = weak_from_this(), name, local, then](const Outcome& failure) {
    const auto self = weak.lock();
    if (self && !failure && !feeds_.contains(name)) {
      feeds_[name] = std::make_unique<Feed>(means_, means_.store.find(local),
                                            fmt::format("'{}' at {}", name, terms_.from.front()),
                                            terms_.every, [this] { start_round(); });
    }
    if (self) {
      then(failure);
    }
  };
  const auto found = feeds_.find(name);
  means_.store.provide(local, size, &terms_, found == feeds_.end() ? nullptr : found->second.get(),
                       attach);
}

void Upstream::receive(const Delivery& delivery) {
  if (!delivery->value) {
    settle(delivery, delivery->failure);
    return;
  }
  with_feed(delivery->name, delivery->size, [this, delivery](const Outcome& failure) {
    failure ? settle(delivery, failure) : keep(delivery, *feeds_.at(delivery->name));
  });
}

void Upstream::keep(const Delivery& delivery, Feed& feed) {
  const auto& value = delivery->value;
  const region::Version& version = delivery->version;
  const Region& region = *feed.region();
  // The same value may come under a new number, which only a persistent region has cause to refuse.
  const bool has_it =
      feed.has(version) &&
      (region.persists() || region.versions->version().generation == version.generation);
  if (!value || version.generation == 0 || has_it || feed.is_ahead_of(version, delivery->series)) {
    settle(delivery, {});
    return;
  }
  const auto kept = [weak = weak_from_this(), delivery](const Outcome& failure) {
    if (const auto self = weak.lock()) {
      self->settle(delivery, failure);
    }
  };
  means_.counts.bytes += value->size();
  region.versions->put(bytes_at(value->data(), value->size()), version, delivery->series, kept);
}

void Upstream::settle(const Delivery& delivery, const Outcome& failure) {
  if (delivery->value) {
    courier_->acknowledge(!failure);
  }
  awaited_.erase(delivery->name);
  if (failure) {
    new_trouble_ = failure->what();
  }
  const auto found = feeds_.find(delivery->name);
  if (found == feeds_.end()) {
    return;
  }
  Feed& feed = *found->second;
  const region::Version& version = delivery->version;
  feed.region()->route = delivery->route;
  if (failure) {
    feed.end(failure);
    return;
  }
  if (feed.has(version)) {
    feed.note_mirrored({version.generation, delivery->series});
  }
  if (!feed.has(version) && version.generation != 0) {
    feed.end(Failure(ZAP_ERR_REMOTE_OPERATION,
                     "its source has gone back to generation {}, so it keeps its newer value until "
                     "the source commits again",
                     version.generation));
  } else if ((version.flags & region::Version::kStale) != 0) {
    feed.end(Failure(ZAP_ERR_REMOTE_OPERATION, "it is stale at its source"));
  } else if (!feed.has(version)) {
    feed.end(Failure(ZAP_ERR_REMOTE_OPERATION,
                     "its source has gone back, and has no version yet, so it keeps its value"));
  } else {
    feed.end({});
  }
}

}  // namespace libzap::daemon
