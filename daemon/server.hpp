#pragma once

#include <set>

#include "cli/local_daemon.hpp"
#include "daemon/handover/successor.hpp"
#include "daemon/report/http.hpp"
#include "daemon/store/declarations.hpp"
#include "daemon/store/expiry.hpp"

namespace libzap::daemon {

// Without an auth section, gives the configuration the automatic key. A daemon that cannot have the
// key still serves the default region.
void add_automatic_key(Config& config);

// The server's life: starting, reloading, restarting and stopping. It owns every part of the
// daemon.
class Server : Immovable {
 public:
  // Blocks until the regions are there. `inherited` is from a restart in place.
  Server(cli::MainLoop& loop, const Arguments& arguments, Config config,
         std::optional<Handover> inherited);

  // Serves until SIGINT or SIGTERM, and then writes the last checkpoints.
  void run();

  // These run one at a time. A request that comes meanwhile asks for one more.
  void reload();
  void restart_in_place();

 private:
  void start();
  void start_cluster();
  Outcome run_to_end(Task<> task, Time deadline);
  void serve_metrics(const std::string& address);
  void announce_metrics() const;
  void warn() const;
  void announce_addresses();

  Task<> run_changes();
  Task<> reload_once();
  Task<> apply(const std::vector<std::string>& unapplied);
  void end_reload(const Outcome& failure, const char* effect);

  // restart.cpp
  Task<> prepare_restart();
  void restart();
  void serve_again();
  void hand_over(HandoverWriter& handover);
  void take_over(const DaemonRecord& inherited);
  Task<> apply_after_restart(Outcome failure);
  Task<> fill_new_folder();
  void end_restart(const Outcome& failure, const char* effect);

  void stop();
  void disconnect_all();
  Task<> save_last();
  void keep_what_is_now_declared(TaskGroup& steps);
  void serve_reads();
  Task<> retry_last_checkpoints();
  [[nodiscard]] std::size_t unsaved() const {
    return checkpointer_.unsaved() + awaiting_persistence_;
  }
  void warn_once(const std::string& text);

  cli::MainLoop& loop_;
  const Arguments& arguments_;
  Config config_;
  std::optional<Handover> inherited_;  // until the start
  Scheduler scheduler_{loop_};
  Faults faults_;
  Checkpointer checkpointer_{scheduler_, faults_, config_, inherited_ ? &*inherited_ : nullptr};
  Catalog catalog_{scheduler_, checkpointer_, faults_, config_,
                   inherited_ ? &*inherited_ : nullptr};
  Declarations declarations_{catalog_, checkpointer_};
  Expiry expiry_{scheduler_, catalog_};
  Service service_;
  Listeners listeners_{loop_, service_.acceptor()};
  Attempts reloads_;
  Attempts restarts_;
  Report report_{catalog_, checkpointer_, faults_, service_, listeners_, reloads_, restarts_};
  std::optional<Http> http_;
  std::string metrics_address_;  // with the port that it got
  std::optional<cli::LocalAnnouncement> announcement_;
  std::optional<Successor> successor_;  // once it has been checked, and no call is left to finish

  bool started_ = false;
  bool changing_ = false;  // a reload or a restart is under way
  bool restart_due_ = false;
  bool reload_due_ = false;
  std::atomic<bool> stopping_ = false;
  std::size_t awaiting_persistence_ =
      0;  // as Declarations::count_awaiting_persistence(), at the stop
  std::set<std::string> warnings_at_stop_;
};

}  // namespace libzap::daemon
