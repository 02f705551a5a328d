#include "daemon/server.hpp"

#include <filesystem>

#include "cli/program.hpp"
#include "daemon/cluster/advertising.hpp"
#include "daemon/runtime/systemd.hpp"
#include "daemon/warnings.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::daemon {
namespace {

// Takes out of `next` what the running daemon cannot apply, and names that.
std::vector<std::string> keep_until_restart(Config& next, const Config& running, bool has_folder) {
  std::vector<std::string> unapplied;
  const auto keep = [&](auto member, const char* key) {
    if (std::exchange(next.*member, running.*member) != running.*member) {
      unapplied.push_back(fmt::format("the change to '{}' takes a restart", key));
    }
  };
  keep(&Config::listen, "listen");
  if (has_folder) {
    keep(&Config::state_dir, "state_dir");
  }
  keep(&Config::metrics, "metrics");
  keep(&Config::io, "io");
  std::optional<ClusterConfig> cluster = running.cluster;
  if (cluster && next.cluster && cluster->tls == next.cluster->tls) {
    cluster->etcd = next.cluster->etcd;
  }
  if (std::exchange(next.cluster, cluster) != cluster) {
    unapplied.emplace_back("the change to 'cluster' takes a restart");
  }
  return unapplied;
}

}  // namespace

void add_automatic_key(Config& config) {
  if (config.auth) {
    return;
  }
  const Outcome failure =
      outcome_of([&] { config.automatic_key = region::provide_automatic_key(); });
  if (failure && !config.open) {
    log::warn(
        "there is no automatic key, so only this user and root, on shm, get past the region "
        "'default': {}",
        failure->what());
  }
}

Server::Server(cli::MainLoop& loop, const Arguments& arguments, Config config,
               std::optional<Handover> inherited)
    : loop_(loop),
      arguments_(arguments),
      config_(std::move(config)),
      inherited_(std::move(inherited)),
      service_(
          scheduler_, catalog_, checkpointer_, config_,
          {arguments.handshake_timeout, cli::Waiting::peer_timeout()},
          [this](const Identity& asker) { return report_.status(asker); },
          [this](const ListenerInfo& listener) { return listeners_.rails_of(listener); }) {
  declarations_.apply(config_);
}

void Server::run() {
  std::exception_ptr failure;
  try {
    if (inherited_) {
      take_over(inherited_->daemon());
      inherited_.reset();
    } else {
      start();
    }
    while (!loop_.is_stopping()) {
      loop_.run_until([this] { return loop_.is_stopping() || successor_; });
      if (!loop_.is_stopping()) {
        restart();
      }
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  stop();
  if (failure) {
    std::rethrow_exception(failure);
  }
  if (unsaved() > 0) {
    throw cli::Fatal(cli::Exit::kFailed, "{} of the last checkpoints failed", unsaved());
  }
}

void Server::start() {
  if (!config_.metrics.text.empty()) {
    serve_metrics(config_.metrics.text);
  }
  listeners_.start(config_, arguments_.strict);
  if (Cluster* cluster = service_.cluster()) {
    start_cluster();
    if (const Outcome refusal = run_to_end(cluster->await_entry(), kNever)) {
      throw cli::Fatal(cli::Exit::kFailed, "cannot join the cluster '{}': {}",
                       cluster->config().name, refusal->what());
    }
  }
  if (const Outcome failure = service_.collector().configure(config_)) {
    throw cli::Fatal(cli::Exit::kFailed, "cannot start to collect: {}", failure->what());
  }
  warn();
  announce_addresses();
  announce_metrics();
  for (const Listeners::Listener& listener : listeners_.all()) {
    if (listener.ep) {
      log::announce("listening on " + listener.bound);
    }
  }
  expiry_.start();
  started_ = true;
  notify_systemd("READY=1");
  scheduler_.spawn(run_changes());  // which were asked for while it joined its cluster
}

void Server::start_cluster() {
  if (Cluster* cluster = service_.cluster()) {
    cluster->start(addresses_to_advertise(listeners_, cluster->config()));
  }
}

// Turns the loop until the task has ended, or until the deadline. Without one, a stop ends the
// wait.
Outcome Server::run_to_end(Task<> task, Time deadline) {
  struct State {
    static Task<> run(Task<> task, std::shared_ptr<State> state) {
      state->outcome = co_await outcome_of(std::move(task));
      state->is_over = true;
    }
    Outcome outcome;
    bool is_over = false;
  };
  const auto state = std::make_shared<State>();
  cli::MainLoop::Timer timer(loop_, [&] { state->is_over = true; });
  if (deadline != kNever) {
    timer.start_at(deadline);
  }
  scheduler_.spawn(State::run(std::move(task), state));
  loop_.run_until([&] { return state->is_over || (deadline == kNever && loop_.is_stopping()); });
  return state->outcome;
}

void Server::serve_metrics(const std::string& address) {
  metrics_address_ = http_.emplace(loop_, address, report_).bound();
}

void Server::announce_metrics() const {
  if (http_) {
    log::announce(fmt::format("serving metrics at http://{}/metrics", http_->bound()));
  }
}

// A daemon whose user has no home folder is found only by its address.
void Server::announce_addresses() {
  std::vector<std::string> addresses;
  for (const Listeners::Listener& listener : listeners_.all()) {
    if (listener.ep) {
      addresses.push_back(listener.bound);
    }
  }
  if (const Outcome failure = outcome_of([&] { announcement_.emplace(addresses); })) {
    log::debug("zapctl will need this daemon's address: {}", failure->what());
  }
}

void Server::warn() const {
  std::vector<Checkpoint> stored;
  for (const auto& region : catalog_.list()) {
    if (region->persists()) {
      stored.push_back(region->header());
    }
  }
  warn_of_likely_mistakes(config_, stored);
  if (!config_.auth && listeners_.reach_beyond_host()) {
    log::warn("there is no auth, so anyone who can connect may read and write {}",
              config_.open ? "every region" : "the region 'default'");
  }
}

void Server::reload() {
  reload_due_ = true;
  scheduler_.spawn(run_changes());
}

void Server::restart_in_place() {
  restart_due_ = true;
  scheduler_.spawn(run_changes());
}

// Once there is a successor, restart() passes on what is still due.
Task<> Server::run_changes() {
  if (changing_ || !started_) {
    co_return;
  }
  const auto end_changes = [](Server* self) { self->changing_ = false; };
  const std::unique_ptr<Server, decltype(end_changes)> changing(this, end_changes);
  changing_ = true;
  while ((reload_due_ || restart_due_) && !stopping_ && !successor_) {
    notify_systemd("RELOADING=1");
    if (std::exchange(reload_due_, false) && config_.refusal.empty()) {
      const Outcome refusal = co_await outcome_of(reload_once());
      if (refusal) {
        end_reload(refusal, "kept the old configuration");
      }
      continue;
    }
    restart_due_ = false;
    const Outcome refusal = co_await outcome_of(prepare_restart());
    if (refusal) {
      end_restart(refusal, "did not restart");
    }
  }
}

// If this throws, nothing has changed.
Task<> Server::reload_once() {
  Config next = Config::load(arguments_);
  if (config_.auth && !next.auth && !next.open) {  // as in a file that is still being written
    Origin{arguments_.config_file}.refuse("it has no auth section; removing that takes a restart");
  }
  const auto unapplied = keep_until_restart(next, config_, checkpointer_.folder() != nullptr);
  Listeners::check(next, true);
  add_automatic_key(next);
  co_await declarations_.create_new(next);
  if (!stopping_) {
    config_ = std::move(next);
    const Outcome failure = co_await outcome_of(apply(unapplied));
    end_reload(failure, "applied only part of the configuration");
  }
}

Task<> Server::apply(const std::vector<std::string>& unapplied) {
  TaskGroup steps(scheduler_);
  log::set_level(config_.log_level);
  declarations_.apply(config_);
  declarations_.make_persistent(config_, steps);
  steps.add_failure(service_.collector().configure(config_));
  std::vector<std::string> causes = unapplied;
  std::ranges::copy(declarations_.unapplied(config_), std::back_inserter(causes));
  std::ranges::copy(listeners_.refresh(config_), std::back_inserter(causes));
  for (const std::string& cause : causes) {
    steps.add_failure(Failure(ZAP_ERR_BUSY, "{}", cause));
  }
  service_.enforce(config_, steps);
  expiry_.start();
  warn();
  co_await steps.join();
}

void Server::end_reload(const Outcome& failure, const char* effect) {
  ++reloads_.total;
  reloads_.failed += failure ? 1U : 0U;
  reloads_.last_failure = failure ? failure->what() : "";
  if (failure) {
    cli::say("Error", fmt::format("{}: {}", effect, failure->what()));
  } else {
    log::announce("reloaded the configuration");
  }
  if (!stopping_) {
    notify_systemd("READY=1");
  }
}

void Server::stop() {
  stopping_ = true;
  notify_systemd("STOPPING=1");
  checkpointer_.end_rounds();
  expiry_.stop();
  if (service_.cluster() != nullptr) {
    if (const Outcome failure =
            run_to_end(service_.leave_cluster(), Clock::now() + std::chrono::seconds(3))) {
      log::warn("the other members find out only by the lease that this one has left: {}",
                failure->what());
    }
  }
  service_.reopen();
  disconnect_all();
  service_.sessions().clear();
  if (!started_) {
    return;
  }
  scheduler_.spawn(save_last());
  scheduler_.finish_all();
  if (unsaved() > 0) {
    serve_reads();
    scheduler_.spawn(retry_last_checkpoints());
    loop_.run_until([this] { return unsaved() == 0 || loop_.is_stopping(); });
    disconnect_all();
    service_.sessions().clear();
  }
}

void Server::disconnect_all() {
  http_.reset();
  listeners_.close();
  service_.disconnect_all();
  scheduler_.finish_all();
  if (Cluster* cluster = service_.cluster()) {
    cluster->context().etcd.free_connections();
  }
}

Task<> Server::save_last() {
  TaskGroup steps(scheduler_);
  keep_what_is_now_declared(steps);
  const Outcome failure = co_await outcome_of(steps.join());
  if (failure) {
    warn_once(failure->what());
  }
  co_await checkpointer_.save_last();
}

void Server::warn_once(const std::string& text) {
  if (warnings_at_stop_.insert(text).second) {
    log::warn("{}", text);
  }
}

// An operator may declare a region persistent and then restart, with no reload in between.
void Server::keep_what_is_now_declared(TaskGroup& steps) {
  if (std::error_code gone; !std::filesystem::is_regular_file(arguments_.config_file, gone)) {
    return;  // a pipe could block
  }
  const Outcome unreadable = outcome_of([&] {
    const Config next = Config::load_declarations(arguments_);
    if (!config_.state_dir.text.empty() && next.state_dir != config_.state_dir) {
      warn_once(fmt::format("state_dir has changed; move the checkpoints there from '{}'",
                            config_.state_dir.text));
    }
    declarations_.make_persistent(next, steps);
    awaiting_persistence_ = declarations_.count_awaiting_persistence(next);
  });
  if (unreadable) {
    warn_once(fmt::format("cannot tell whether more regions are now declared persistent: {}",
                          unreadable->what()));
  }
}

void Server::serve_reads() {
  loop_.resume();
  service_.reopen();
  service_.refuse_writes();
  const Outcome failure = outcome_of([&] {
    service_.acceptor().reopen(config_.io);
    listeners_.reopen();
    if (!metrics_address_.empty()) {
      http_.emplace(loop_, metrics_address_, report_);
    }
  });
  if (failure) {
    log::warn("{}", failure->what());
  }
  cli::say("Error",
           fmt::format("{} of the last checkpoints failed, so zapd stays up, serves only reads and "
                       "tries again; a second signal makes it exit and lose that data",
                       unsaved()));
}

Task<> Server::retry_last_checkpoints() {
  using namespace std::chrono_literals;
  for (auto pause = 1s; unsaved() > 0; pause = std::min(2 * pause, 8s)) {
    co_await sleep_for(pause);
    notify_systemd("STATUS=The last checkpoints are failing\nEXTEND_TIMEOUT_USEC=900000000");
    co_await outcome_of(save_last());
  }
}

}  // namespace libzap::daemon
