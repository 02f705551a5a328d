#pragma once

#include <set>

#include "daemon/report/http.hpp"
#include "daemon/store/declarations.hpp"

namespace libzap::daemon {

// Without an auth section, gives the configuration the automatic key. A daemon that cannot have the
// key still serves the default region.
void add_automatic_key(Config& config);

// The server's life: starting, reloading and stopping. It owns every part of the daemon.
class Server : Immovable {
 public:
  // Blocks until the regions are there.
  Server(cli::MainLoop& loop, const Arguments& arguments, Config config);

  // Serves until SIGINT or SIGTERM, and then writes the last checkpoints.
  void run();

  // Reloads run one at a time. A request that comes meanwhile asks for one more.
  void reload();

 private:
  void start();
  void warn() const;

  Task<> run_reloads();
  Task<> reload_once();
  Task<> apply(const std::vector<std::string>& unapplied);
  void end_reload(const Outcome& failure, const char* effect);

  void stop();
  void disconnect_all();
  Task<> save_last();
  void keep_what_is_now_declared(TaskGroup& steps);
  void serve_reads(const std::string& metrics);
  Task<> retry_last_checkpoints();
  [[nodiscard]] std::size_t unsaved() const {
    return checkpointer_.unsaved() + awaiting_persistence_;
  }
  void warn_once(const std::string& text);

  cli::MainLoop& loop_;
  const Arguments& arguments_;
  Config config_;
  Scheduler scheduler_{loop_};
  Faults faults_;
  Checkpointer checkpointer_{scheduler_, faults_, config_};
  Catalog catalog_{scheduler_, checkpointer_, faults_, config_};
  Declarations declarations_{catalog_, checkpointer_};
  Service service_;
  Listeners listeners_{loop_, service_.acceptor()};
  Reloads reloads_;
  Report report_{catalog_, checkpointer_, faults_, service_, listeners_, reloads_};
  std::optional<Http> http_;

  bool started_ = false;
  bool reloading_ = false;
  bool reload_due_ = false;
  bool stopping_ = false;
  std::size_t awaiting_persistence_ =
      0;  // as Declarations::count_awaiting_persistence(), at the stop
  std::set<std::string> warnings_at_stop_;
};

}  // namespace libzap::daemon
