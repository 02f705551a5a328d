#pragma once

#include <zap/cxx/region.hpp>

#include "daemon/collect/feed.hpp"
#include "daemon/collect/uplink.hpp"

namespace libzap::daemon {

// Pulls one region of another daemon into a region here. An Upstream owns it, on the main thread,
// and outlives it.
class Mirror : Immovable {
 public:
  // How a pull has ended.
  struct Result {
    Outcome failure;
    bool is_missing = false;   // the source does not have the region, or will not give it
    bool was_removed = false;  // at the source, and so here too, though it may be there again
  };

  // `name` is the region's at the source. `wake` asks for a pull.
  Mirror(CollectContext& context, const Collection& entry, Uplink& uplink, std::string name,
         std::function<void()> wake);

  // Makes the region here and its feed, if need be. A size of 0 accepts any.
  Task<> provide_feed(std::uint64_t size);
  [[nodiscard]] Feed* feed() const { return feed_.get(); }  // or null

  // Makes one pull, and ends that of the feed. A failure of the whole source goes to the uplink
  // too.
  Task<Result> pull();

  // The source's description of the region is looked up again unless it is given.
  void set_info(std::optional<RemoteDaemon::Info> info) { info_ = std::move(info); }

  // A mirror of a changed entry goes on from the one before, so that it misses no removal.
  void follow(const Mirror& earlier) { seen_in_ = earlier.seen_in_; }

  // Neither of these may be called during a pull, except stop() while the uplink is down.
  void close_handle();
  void stop(const std::string& cause);

 private:
  // What one visit to the source has found.
  struct Reading {
    region::Version version;
    std::uint64_t series = 0;
    std::uint64_t clock_offset_ms = 0;
    std::vector<region::Hop> route;  // from the source on
    std::uint64_t daemon = 0;        // the source's epoch before the visit
    Outcome refusal;                 // by this daemon
  };

  Task<> visit(Reading& reading);
  Task<> look(Reading& reading);
  void trace_route(const RemoteDaemon::Info& info, Reading& reading) const;
  [[nodiscard]] bool wants(const Reading& reading) const;
  Task<> make_room(const Reading& reading);
  Task<> take(Reading& reading);
  Task<> begin_draft(VersionedBacking& versions, VersionedBacking::Claim& draft);
  [[nodiscard]] bool is_removal(const Failure& failure, const Reading& reading) const;
  Task<> remove_region();
  void end_pull(const Outcome& failure, Reading& reading);

  CollectContext& context_;
  const Collection& entry_;
  Uplink& uplink_;
  const std::string name_;
  const std::function<void()> wake_;
  std::unique_ptr<Feed> feed_;

  RemoteDaemon::RegionHandle handle_;
  std::optional<RemoteDaemon::Info> info_;  // as it was last looked up
  std::optional<region::Version> taken_;    // the last version that was dealt with
  bool is_in_cluster_ = false;              // where one member fails without the others
  std::uint64_t seen_in_ = 0;               // the last epoch of the source that had the region

  // The library's knowledge of the version `copied_`, which each draft starts as.
  std::optional<RegionCopy> copy_;
  region::Version copied_;
};

}  // namespace libzap::daemon
