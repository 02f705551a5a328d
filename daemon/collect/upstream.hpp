#pragma once

#include <set>

#include "daemon/collect/feed.hpp"
#include "daemon/collect/remote_daemon.hpp"

namespace libzap::daemon {

// One entry under `collect`. In rounds, it pulls the regions that it mirrors from another daemon.
// The collector owns it, on the main thread.
class Upstream : public std::enable_shared_from_this<Upstream>, Immovable {
 public:
  Upstream(CollectContext& context, Workers& workers, const Collection& entry);

  // Starts a round, or asks for another after the one that is under way.
  void start_round();

  // Frees the regions for other feeds at once. A round that is under way ends soon after.
  void stop();

  [[nodiscard]] const Collection& entry() const { return entry_; }
  [[nodiscard]] const std::string& last_error() const { return last_error_; }  // in the last round

 private:
  // What is known of one region at the source.
  struct Remote {
    RemoteDaemon::RegionHandle handle;
    std::optional<RemoteDaemon::Info> info;  // as it was last looked up
    std::optional<region::Version> taken;    // the last version that was loaded and dealt with
  };

  // What one visit to such a region has found.
  struct Reading {
    region::Version version;
    std::uint64_t size = 0;
    std::uint64_t series = 0;
    std::vector<region::Hop> route;          // from the source on
    std::unique_ptr<unsigned char[]> value;  // null if the version was taken before
  };

  static Task<> run_rounds(std::shared_ptr<Upstream> self);
  static Task<> disconnect(std::shared_ptr<Upstream> self);
  Task<> run_round();
  Task<> pull_all(std::set<std::string>& unvisited, std::string& last_error);
  Task<> find_remotes();
  Task<Outcome> pull(const std::string& name, Remote& remote);
  Task<> read(const std::string& name, Remote& remote, Reading& reading);
  void trace_route(const std::string& name, const RemoteDaemon::Info& info, Reading& reading) const;
  Task<> keep(const std::string& name, const Reading& reading);
  Task<> provide_feed(const std::string& name, std::uint64_t size);
  void check_running() const;

  CollectContext& context_;
  const Collection entry_;
  RemoteDaemon daemon_;
  std::map<std::string, Remote> remotes_;  // by the name at the source, as are the feeds
  std::map<std::string, std::unique_ptr<Feed>> feeds_;
  Ticker ticker_;
  Time next_listing_;
  bool started_ = false;
  bool running_ = false;
  bool round_due_ = false;
  bool stopped_ = false;
  std::string last_error_ = "it has not been reached yet";
};

}  // namespace libzap::daemon
