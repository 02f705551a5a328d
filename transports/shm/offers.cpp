#include "transports/shm/offers.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

namespace libzap::shm {

Offers::Offer::Offer(Offers& all, std::uint32_t place, std::uint32_t granted)
    : zap_hook{&Offer::withdraw, nullptr, {}}, offers(all), slot(place), key(granted) {}

Offers::Offer::~Offer() {
  if (map != nullptr) {
    zap_tp_unhook(map, this);
  }
}

void Offers::Offer::withdraw(zap_hook* hook) {
  Offer& offer = *static_cast<Offer*>(hook);
  Offers& offers = offer.offers;
  offers.segment_->ours().offered[offer.slot] = 0;
  offers.await_copy(offer.key);
  // The peer's mapping keeps the memory in use, so the peer is woken to drop it.
  ++offers.segment_->ours().withdrawals;
  if (offers.waits_) {
    std::ignore = offers.channel_->send({});
  }
  offer.withdrawn = true;
}

void Offers::stop_waiting() {
  segment_->ours().gave_up = 1;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  waits_ = false;
}

void Offers::await_copy(std::uint32_t key) {
  const auto deadline = Clock::now() + kCopyTimeout;
  while (waits_ &&
         segment_->theirs().is_copying([key](std::uint32_t used) { return used == key; })) {
    if (Clock::now() > deadline) {
      gave_up_ = true;
      stop_waiting();
      channel_->end();
    }
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

void Offers::check_peer() const {
  if (gave_up_.load(std::memory_order_relaxed)) {
    throw Failure(ZAP_ERR_TIMEOUT, "the peer stalled in a copy while its map was being unmapped");
  }
}

std::uint32_t Offers::offer(zap_map_t map, std::uint32_t key) {
  if (!Fd(zap_tp_open_memory(map))) {
    return 0;
  }
  auto found = std::ranges::find(slots_, map, &Offer::map);
  if (found != slots_.end()) {
    return (*found)->slot + 1;
  }
  try {
    if (!liveness_) {
      liveness_ = OwnLiveness::get();
    }
  } catch (const Failure& failure) {
    log(ZAP_LOG_WARN, "a map is offered only through the rings: {}", failure.what());
    return 0;
  }
  found = std::ranges::find_if(
      slots_, [](const auto& each) { return each->map == nullptr || each->withdrawn; });
  const auto slot = static_cast<std::uint32_t>(found - slots_.begin());
  if (slot == kOfferSlots) {
    return 0;
  }
  auto fresh = std::make_unique<Offer>(*this, slot, key);
  Offer& offer = *fresh;
  (found == slots_.end() ? slots_.emplace_back() : *found) = std::move(fresh);
  if (!zap_tp_hook(map, &offer)) {
    return 0;
  }
  offer.map = map;
  segment_->ours().offered[slot] = key;  // the map is pinned, so the hook has not yet run
  if (std::ranges::find(unsent_, slot) == unsent_.end()) {
    unsent_.push_back(slot);
  }
  send_unsent();
  return slot + 1;
}

// Sends a packet, and returns false if the socket is full. It only logs any other error.
bool Offers::send(const Packet& packet, const Fd& memory) const {
  const int error = channel_->send(packet, memory);
  if (error != 0 && error != EAGAIN) {
    log(ZAP_LOG_INFO, "a map is offered only through the rings: {}", describe_errno(error));
  }
  return error != EAGAIN;
}

// The liveness page is sent each time, because a peer that was out of descriptors has missed it.
void Offers::send_unsent() {
  if (unsent_.empty() || !send({Packet::Kind::kLiveness}, liveness_->page())) {
    return;
  }
  for (; !unsent_.empty(); unsent_.pop_back()) {
    const Offer& offer = *slots_[unsent_.back()];
    if (Pin pin; offer.map != nullptr && pin.take(offer.map)) {
      const Packet packet{Packet::Kind::kOffer,
                          offer.slot,
                          offer.key,
                          zap_tp_map_access(offer.map),
                          address_of(zap_map_addr(offer.map)),
                          zap_map_len(offer.map)};
      if (!send(packet, Fd(zap_tp_open_memory(offer.map)))) {
        return;
      }
    }
  }
}

void Offers::dispose(std::unique_ptr<Offers> offers) {
  for (std::size_t slot = 0; slot < offers->slots_.size(); ++slot) {
    offers->segment_->ours().offered[slot] = 0;
  }
  const auto now = offers->disposed_at_ = Clock::now();
  const auto is_over = [&](const std::unique_ptr<Offers>& each) {
    if (each->slots_.empty() ||
        !each->segment_->theirs().is_copying([](std::uint32_t used) { return used != 0; }) ||
        now - each->disposed_at_ > kCopyTimeout) {
      each->stop_waiting();
    }
    return !each->waits_;
  };

  // If the peer is in the middle of a copy, its offers stay hooked to their maps until a later
  // call.
  struct Lingering {
    std::mutex mutex;
    std::vector<std::unique_ptr<Offers>> list;
  };
  static auto* const lingering = new Lingering();  // I/O threads outlive exit handlers
  const bool over = is_over(offers);
  std::unique_lock lock(lingering->mutex, std::defer_lock);
  if (over && !lock.try_lock()) {
    return;
  }
  if (!over) {
    lock.lock();
    lingering->list.push_back(std::move(offers));
  }
  std::erase_if(lingering->list, is_over);
}

}  // namespace libzap::shm
