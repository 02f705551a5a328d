#pragma once

#include "daemon/collect/feed.hpp"
#include "daemon/peers/peer.hpp"

namespace libzap::daemon {

// Pulls a buffer that a peer has published. It has one operation under way at most, and needs
// nothing of the peer's CPU but what its transport does.
class Producer : public std::enable_shared_from_this<Producer>, Immovable {
 public:
  // `offer` is the call that brought the maps.
  Producer(const Feed::Means& means, const Store::RegionPtr& region, Call& offer,
           const region::PublishRequest& terms);

  void pull();

  // A long read gives no sign until its end, so it counts as one.
  [[nodiscard]] bool has_answered_since(Clock::time_point time) const {
    return filling_ || answered_ >= time;
  }

  [[nodiscard]] Feed& feed() { return feed_; }
  [[nodiscard]] const PeerPtr& peer() const { return peer_; }

 private:
  using Version = region::Version;

  void look();
  void on_desk();
  void fetch(const Version& version, zap_map_t from, std::size_t offset);
  void register_and_fill(const Versions::Claim& claim, const Version& version, zap_map_t from,
                         std::size_t offset);
  void fill(const Versions::Claim& claim, const Version& version, zap_map_t from,
            std::size_t offset);
  void try_again(const char* cause);
  void end(const Outcome& failure);
  void submit(const std::function<zap_err_t(void* context)>& start, const Done& then);

  Registrar& registrar_;
  const PeerPtr peer_;
  const cli::MapHandle desk_;
  const cli::MapHandle buffer_;
  std::array<unsigned char, region::ControlBlock::kCopyAt> seen_{};  // of the desk
  cli::MapHandle seen_map_;
  Feed feed_;
  Ticker ticker_;
  cli::MainLoop::Timer pause_timer_;
  Clock::time_point answered_;
  bool filling_ = false;

  // Of the pull that is under way.
  std::optional<std::uint64_t> found_;  // the generation that was the newest when it began
  bool asked_ = false;
  bool again_ = false;
  std::chrono::milliseconds pause_{};
};

}  // namespace libzap::daemon
