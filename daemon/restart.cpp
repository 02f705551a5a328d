// The server's restart in place. docs/architecture.md describes the steps.
#include <csignal>

#include "cli/program.hpp"
#include "daemon/runtime/systemd.hpp"
#include "daemon/server.hpp"
#include "daemon/store/alterations.hpp"

namespace libzap::daemon {

// Clients are served meanwhile. If this throws, nothing has changed.
Task<> Server::prepare_restart() {
  const Successor next(arguments_.invocation);
  HandoverWriter rehearsal(HandoverWriter::Purpose::kRehearsal);
  hand_over(rehearsal);
  const auto check = [&] { next.check(rehearsal, stopping_); };
  co_await catalog_.workers().run(check);
  co_await service_.warn_of_restart();
  try {
    checkpointer_.end_rounds();
    expiry_.stop();
    co_await service_.drain(Handler::Kind::kLong);
    co_await checkpointer_.await_round();
    co_await service_.drain(Handler::Kind::kCommit);
    next.check_unchanged();
    if (const Cluster* cluster = service_.cluster()) {
      cluster->check_may_restart();
    }
    successor_.emplace(next);
  } catch (const std::exception&) {
    serve_again();
    throw;
  }
}

// It returns only after a failure, or for a stop.
void Server::restart() {
  const auto settle = [this] {  // for the messages that are on their way
    constexpr std::chrono::milliseconds kTime{50};
    bool settled = false;
    cli::MainLoop::Timer timer(loop_, [&] { settled = true; });
    timer.start(kTime);
    loop_.run_until([&] { return settled; });
  };
  const Outcome failure = outcome_of([&] {
    log::announce("restarting in place");
    listeners_.keep_sockets();
    listeners_.close();
    service_.turn_away();
    settle();  // On rdma, a refused operation ends its connection, and with it the last replies.
    service_.withdraw_memory();
    settle();
    disconnect_all();

    HandoverWriter handover(HandoverWriter::Purpose::kRestart);
    hand_over(handover);
    Successor::block_signals();
    loop_.run_pending();
    if (!loop_.is_stopping() && successor_) {
      if (std::exchange(restart_due_, false)) {  // for a program that is newer still
        kill(getpid(), SIGUSR2);
      }
      successor_->execute(handover);
    }
  });
  Successor::resume_signals();
  successor_.reset();
  if (!loop_.is_stopping()) {
    service_.acceptor().reopen(config_.io);
    serve_again();
    listeners_.reopen();
    if (Cluster* cluster = service_.cluster();
        cluster != nullptr && !cluster->context().etcd.is_open()) {
      cluster->resume();
    }
    service_.collector().configure(config_);
    if (!metrics_address_.empty() && !http_) {
      outcome_of([this] { serve_metrics(std::string(metrics_address_)); });
    }
    end_restart(failure, "did not restart");
    scheduler_.spawn(run_changes());
  }
}

void Server::serve_again() {
  if (!stopping_) {
    service_.reopen();
    checkpointer_.resume_rounds();
    if (config_.refusal.empty()) {
      expiry_.start();
    }
  }
}

void Server::hand_over(HandoverWriter& handover) {
  DaemonRecord record{.epoch = catalog_.epoch(),
                      .restarts = restarts_.total - restarts_.failed,
                      .folder = checkpointer_.hand_over(handover),
                      .listeners = listeners_.hand_over(handover),
                      .metrics = {config_.metrics.text, metrics_address_},
                      .member = config_.cluster ? config_.cluster->title() : ""};
  if (!handover.is_rehearsal()) {
    service_.sessions().hand_over(record);
  }
  handover.add(record);
  catalog_.hand_over(handover);
  handover.flush();
}

// As start(), except that no failure ends the process.
void Server::take_over(const DaemonRecord& inherited) {
  started_ = true;
  restarts_.total = inherited.restarts;
  service_.sessions().take_over(inherited, catalog_);
  if (!config_.refusal.empty()) {
    listeners_.take_over(config_, inherited.listeners);
    end_restart(Failure(ZAP_ERR_PARAMETER, "{}; mend that, and send SIGUSR2", config_.refusal),
                "keeps its regions, but serves nobody");
    return;
  }
  Outcome failure = catalog_.start_failure();
  const auto try_to = [&](const std::function<void()>& step) {
    const Outcome outcome = outcome_of(step);
    failure = failure ? failure : outcome;
  };
  try_to([&] {
    if (const std::string& address = config_.metrics.text; !address.empty()) {
      const bool is_kept =
          address == inherited.metrics.configured && !inherited.metrics.bound.empty();
      serve_metrics(is_kept ? inherited.metrics.bound : address);
      announce_metrics();
    }
  });
  try_to([&] { listeners_.take_over(config_, inherited.listeners); });
  try_to([&] { start_cluster(); });
  try_to([&] { throw_if(service_.collector().configure(config_)); });
  announce_addresses();
  expiry_.start();
  changing_ = true;
  scheduler_.spawn(apply_after_restart(failure));
}

// This has begun each move before the first peer is heard.
Task<> Server::apply_after_restart(Outcome failure) {
  TaskGroup steps(scheduler_);
  steps.add_failure(failure);
  service_.enforce(config_, steps);
  const std::function<void()> nobody_to_tell = [] {};
  for (const Declaration& declared : config_.regions) {
    if (const RegionPtr region = catalog_.find(declared.name);
        region && region->size() != declared.size) {
      steps.spawn(resize_region(checkpointer_, region, declared.size, nobody_to_tell));
    }
  }
  co_await outcome_of(steps.join());
  declarations_.make_persistent(config_, steps);
  if (const StateFolder* folder = checkpointer_.folder();
      folder != nullptr && (!checkpointer_.has_inherited_folder() || folder->is_being_filled())) {
    steps.spawn(fill_new_folder());
  }
  if (!config_.state_dir.text.empty() && checkpointer_.folder() != nullptr &&
      checkpointer_.folder()->path() != config_.state_dir.text) {
    steps.add_failure(
        Failure(ZAP_ERR_BUSY, "the checkpoints still go to '{}'", checkpointer_.folder()->path()));
  }
  warn();
  failure = co_await outcome_of(steps.join());
  end_restart(failure, "restarted, but applied only part of the configuration");
  changing_ = false;
  co_await run_changes();
}

Task<> Server::fill_new_folder() {
  std::vector<RegionPtr> persistent = catalog_.list();
  std::erase_if(persistent, [](const RegionPtr& region) { return !region->persists(); });
  co_await checkpointer_.sync_all(std::move(persistent));
  co_await checkpointer_.end_move();
}

void Server::end_restart(const Outcome& failure, const char* effect) {
  ++restarts_.total;
  restarts_.failed += failure ? 1U : 0U;
  restarts_.last_failure = failure ? failure->what() : "";
  if (failure) {
    cli::say("Error", fmt::format("{}: {}", effect, failure->what()));
  } else {
    log::announce(fmt::format("restarted in place, as zapd {}", zap_version()));
  }
  if (!stopping_) {
    notify_systemd("READY=1");
  }
}

}  // namespace libzap::daemon
