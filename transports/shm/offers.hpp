#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "transports/plugin.hpp"
#include "transports/shm/channel.hpp"
#include "transports/shm/liveness.hpp"
#include "transports/shm/segment.hpp"

namespace libzap::shm {

// The local maps whose memory the peer has been given to map. The RingPipe owns this object and
// uses it under the link's lock, but a withdrawal runs on the thread that unmaps.
//
// A mapping cannot be taken back, so a withdrawal relies on the peer: it names the map that it is
// copying and then checks the offer's slot, while this side clears the slot and then waits until
// the map is not named. If this side stops waiting, it says so in the segment before it goes on.
// The peer looks at that, and at this process's liveness page, after each copy.
class Offers : Immovable {
 public:
  Offers(std::shared_ptr<const Segment> segment, std::shared_ptr<const Channel> channel)
      : segment_(std::move(segment)), channel_(std::move(channel)) {}

  // Offers a pinned map to the peer. Returns the offer's slot plus one, or 0 if the map has to go
  // through the rings.
  std::uint32_t offer(zap_map_t map, std::uint32_t key);

  // Offers wait while the socket is full, and meanwhile their maps go through the rings.
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }
  void send_unsent();

  // Throws Failure once a zap_unmap() has had to give up waiting for the peer.
  void check_peer() const;

  // Stops waiting for the peer's copies. Any copy that the peer finishes afterwards fails.
  void stop_waiting();

  // Withdraws every offer at the end of the connection, and destroys `offers` now or in a later
  // call. It does not wait for a copy that the peer is making, but a later zap_unmap() still may.
  static void dispose(std::unique_ptr<Offers> offers);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kCopyTimeout{1};

  struct Offer : zap_hook, Immovable {
    Offer(Offers& all, std::uint32_t place, std::uint32_t granted);
    ~Offer();
    static void withdraw(zap_hook* hook);

    Offers& offers;
    const std::uint32_t slot;
    const std::uint32_t key;
    zap_map_t map = nullptr;  // once it is hooked
    std::atomic<bool> withdrawn = false;
  };

  void await_copy(std::uint32_t key);
  [[nodiscard]] bool send(const Packet& packet, const Fd& memory) const;

  std::shared_ptr<const Segment> segment_;
  std::shared_ptr<const Channel> channel_;
  std::shared_ptr<OwnLiveness> liveness_;  // from the first offer on
  std::vector<std::uint32_t> unsent_;      // slots
  std::atomic<bool> waits_ = true;
  std::atomic<bool> gave_up_ = false;
  Clock::time_point disposed_at_;
  std::vector<std::unique_ptr<Offer>> slots_;  // last, as their hooks use the rest
};

}  // namespace libzap::shm
