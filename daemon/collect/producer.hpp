#pragma once

#include "daemon/collect/block_fetch.hpp"
#include "daemon/collect/feed.hpp"
#include "daemon/peers/peer.hpp"

namespace libzap::daemon {

// Pulls a buffer that a peer has published. It needs no
// more of the peer's CPU than its transport does. The collector owns it, on the main thread.
class Producer : public std::enable_shared_from_this<Producer>, Immovable {
 public:
  // The peer's two maps: the control block that describes the buffer, and the buffer.
  struct Maps {
    RemoteMap control_block;
    RemoteMap buffer;
  };

  Producer(CollectContext& context, const RegionPtr& region, PeerPtr peer, Maps maps,
           const region::PublishRequest& request);

  // Starts a pull, or asks for another after the one that is under way.
  void pull();

  // A long read gives no sign until its end, so it counts as an answer.
  [[nodiscard]] bool has_answered_since(Time time) const { return filling_ || answered_ >= time; }

  [[nodiscard]] Feed& feed() { return feed_; }
  [[nodiscard]] Peer& peer() const { return *peer_; }

 private:
  using Version = region::Version;

  // Why a try has not got the value, so that another is needed. It is null if the pull is over.
  using RetryReason = const char*;

  // Where the producer has a value and its list. The list is in the control block.
  struct Place {
    zap_map_t map;
    std::size_t value_at;
    std::size_t list_at;
  };

  static Task<> run_pulls(std::shared_ptr<Producer> self);
  Task<> pull_once();
  Task<RetryReason> try_once(std::optional<std::uint64_t>& first_seen);
  Task<RetryReason> fetch(const Version& version, Place place);
  Task<RetryReason> fill_and_commit(const Version& version, Place place);
  Task<bool> fill(const VersionedBacking::Claim& claim, Place place,
                  const std::vector<BlockRun>& runs);
  [[nodiscard]] std::span<const region::Hash> seen_list(const Version& version) const;
  Task<> read_control_block(std::size_t offset, std::size_t seen_at, std::size_t length);
  Task<> ask_for_copy();
  std::uint64_t clock_offset_for(const Version& version);

  CollectContext& context_;
  const PeerPtr peer_;
  const Maps maps_;
  std::vector<unsigned char> seen_;  // of the control block, with one list
  const Map seen_map_{std::as_writable_bytes(std::span(seen_))};
  Feed feed_;
  Ticker ticker_;
  Time answered_;
  std::uint64_t clock_offset_ms_;    // as in Checkpoint
  std::uint64_t up_to_date_ms_ = 0;  // when the last pull that worked began, in Unix time
  bool working_ = false;             // on a large value
  bool filling_ = false;
  bool running_ = false;
  bool pull_due_ = false;
};

}  // namespace libzap::daemon
