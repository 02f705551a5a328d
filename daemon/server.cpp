// The server's life: starting, reloading and stopping.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>

#include "daemon/modes.hpp"
#include "daemon/report/http.hpp"
#include "daemon/runtime/reserve.hpp"
#include "daemon/runtime/supervisor.hpp"
#include "daemon/runtime/trimmer.hpp"
#include "daemon/warnings.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::daemon {
namespace {

// Without an auth section. A daemon that cannot have the key still serves the default region.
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
  return unapplied;
}

class Server : Immovable {
 public:
  Server(cli::MainLoop& loop, const Arguments& arguments, Config config)
      : loop_(loop),
        arguments_(arguments),
        config_(std::move(config)),
        store_(loop, config_),
        service_(loop, store_, config_, arguments.handshake_timeout,
                 [this](const Identity& asker) { return report_.status(asker); }),
        listeners_(loop, service_.acceptor()) {}

  void run() {
    std::exception_ptr failure;
    try {
      start();
      loop_.run();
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

  // One at a time. A signal that comes meanwhile asks for one more.
  void reload() {
    if (stopping_ || ++reloads_due_ > 1) {
      return;
    }
    tell_supervisor("RELOADING=1");
    const Outcome refusal = outcome_of([this] {
      const auto next = std::make_shared<Config>(Config::load(arguments_));
      if (config_.auth && !next->auth && !next->open) {  // as in a file that is still being written
        Origin{arguments_.config_file}.refuse(
            "it has no auth section; removing that takes a restart");
      }
      const auto unapplied = keep_until_restart(*next, config_, store_.has_folder());
      Listeners::check(*next, true);
      add_automatic_key(*next);
      store_.prepare(*next, [this, next, unapplied](const Outcome& failure) {
        failure ? end_reload(failure) : apply(std::move(*next), unapplied);
      });
    });
    if (refusal) {
      end_reload(refusal);
    }
  }

 private:
  void start() {
    if (!config_.metrics.text.empty()) {
      http_.emplace(loop_, config_.metrics.text, report_);
    }
    listeners_.start(config_, arguments_.strict);
    if (const Outcome failure = service_.collector().configure(config_.collect)) {
      throw cli::Fatal(cli::Exit::kFailed, "cannot start to collect: {}", failure->what());
    }
    warn();
    if (http_) {
      log::announce(fmt::format("serving metrics at http://{}/metrics", http_->bound()));
    }
    for (const Listeners::Listener& listener : listeners_.all()) {
      if (listener.ep) {
        log::announce("listening on " + listener.bound);
      }
    }
    started_ = true;
    tell_supervisor("READY=1");
  }

  void warn() const {
    std::vector<Checkpoint> stored;
    for (const auto& region : store_.list()) {
      if (region->persists()) {
        stored.push_back(region->head);
      }
    }
    warn_of_slips(config_, stored);
    if (!config_.auth && listeners_.reach_beyond_host()) {
      log::warn("there is no auth, so anyone who can connect may read and write {}",
                config_.open ? "every region" : "the region 'default'");
    }
  }

  void apply(Config next, const std::vector<std::string>& unapplied) {
    if (stopping_) {
      return;
    }
    const Join steps([this](const Outcome& failure) {
      end_reload(failure, "applied only part of the configuration");
    });
    config_ = std::move(next);
    log::set_level(config_.log_level);
    store_.adopt(config_);
    store_.make_persistent(config_, steps.step());
    steps.step()(service_.collector().configure(config_.collect));
    for (const auto& causes : {unapplied, store_.unapplied(config_), listeners_.refresh(config_)}) {
      for (const std::string& cause : causes) {
        steps.step()(Failure(ZAP_ERR_BUSY, "{}", cause));
      }
    }
    warn();
    service_.enforce(config_, steps.step());
    steps.close();
  }

  void end_reload(const Outcome& failure, const char* effect = "kept the old configuration") {
    ++reloads_.total;
    reloads_.failed += failure ? 1U : 0U;
    reloads_.last_failure = failure ? failure->what() : "";
    if (failure) {
      cli::say("Error", fmt::format("{}: {}", effect, failure->what()));
    } else {
      log::announce("reloaded the configuration");
    }
    if (!stopping_) {
      tell_supervisor("READY=1");
    }
    if (std::exchange(reloads_due_, 0) > 1) {
      loop_.post([this] { reload(); });
    }
  }

  void stop() {
    stopping_ = true;
    tell_supervisor("STOPPING=1");
    const std::string metrics = http_ ? http_->bound() : "";
    store_.end_rounds();
    disconnect_all();
    if (!started_) {
      return;
    }
    keep_what_is_now_declared();
    store_.close();
    await_store();
    if (unsaved() > 0) {
      serve_reads(metrics);
      retry_last_checkpoints();
      disconnect_all();
    }
  }

  void await_store() {
    loop_.run_until([this] { return store_.idle(); });
  }

  void disconnect_all() {
    http_.reset();
    listeners_.close();
    service_.collector().close();
    service_.acceptor().close();
    loop_.run_until([this] { return service_.acceptor().connections() == 0; });
    await_store();
  }

  [[nodiscard]] std::size_t unsaved() const { return store_.unsaved() + unkept_; }

  void warn_once(const std::string& text) {
    if (warnings_at_stop_.insert(text).second) {
      log::warn("{}", text);
    }
  }

  // An operator may declare a region persistent and then restart, with no reload in between.
  void keep_what_is_now_declared() {
    if (std::error_code gone; !std::filesystem::is_regular_file(arguments_.config_file, gone)) {
      return;  // a pipe could block
    }
    const Outcome unreadable = outcome_of([this] {
      const Config next = Config::load_declarations(arguments_);
      if (!config_.state_dir.text.empty() && next.state_dir != config_.state_dir) {
        warn_once(fmt::format("state_dir has changed; move the checkpoints there from '{}'",
                              config_.state_dir.text));
      }
      store_.make_persistent(next, [this](const Outcome& failure) {
        if (failure) {
          warn_once(failure->what());
        }
      });
      unkept_ = store_.unkept(next);
    });
    if (unreadable) {
      warn_once(fmt::format("cannot tell whether more regions are now declared persistent: {}",
                            unreadable->what()));
    }
  }

  void serve_reads(const std::string& metrics) {
    loop_.resume();
    service_.refuse_writes();
    const Outcome failure = outcome_of([&] {
      service_.acceptor().reopen(config_.io);
      listeners_.reopen();
      if (!metrics.empty()) {
        http_.emplace(loop_, metrics, report_);
      }
    });
    if (failure) {
      log::warn("{}", failure->what());
    }
    cli::say(
        "Error",
        fmt::format("{} of the last checkpoints failed, so zapd stays up, serves only reads and "
                    "tries again; a second signal makes it exit and lose that data",
                    unsaved()));
  }

  void retry_last_checkpoints() {
    constexpr std::chrono::seconds kLongestPause{8};
    std::chrono::seconds pause{1};
    cli::MainLoop::Timer retry(loop_, [&] {
      tell_supervisor("STATUS=The last checkpoints are failing\nEXTEND_TIMEOUT_USEC=900000000");
      if (store_.idle()) {
        keep_what_is_now_declared();
        store_.close();
        pause = std::min(2 * pause, kLongestPause);
      }
      retry.start(pause);
    });
    retry.start(pause);
    loop_.run_until([this] { return unsaved() == 0 || loop_.is_stopping(); });
  }

  cli::MainLoop& loop_;
  const Arguments& arguments_;
  Config config_;
  Store store_;
  Service service_;
  Listeners listeners_;
  Reloads reloads_;
  Report report_{store_, service_, listeners_, reloads_};
  std::optional<Http> http_;
  unsigned reloads_due_ = 0;
  bool started_ = false;
  bool stopping_ = false;
  std::size_t unkept_ = 0;
  std::set<std::string> warnings_at_stop_;
};

// Each region and each connection takes a descriptor.
void raise_descriptor_limit() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void check_only(const Config& config) {
  Acceptor::make_group(config.io);
  const StateFolder folder(config.state_dir.text);
  auto stored = plan_start(config, config.state_dir.text.empty() ? nullptr : &folder);
  std::erase_if(stored,
                [](const Checkpoint& head) { return (head.spec.flags & ZAP_REGION_PERSIST) == 0; });
  for (const Checkpoint& head : stored) {
    std::ignore = folder.reservation_of(head.spec.name);
    if (head.saved_ms != 0) {
      folder.verify(head.spec.name);
    }
  }
  warn_of_slips(config, stored);
  cli::print_result("Info: the configuration is good");
}

}  // namespace

void run_server(const Arguments& arguments) {
  cli::MainLoop loop;
  std::optional<Server> server;
  loop.on_signal(SIGHUP, [&] { server->reload(); });  // caught from now, and heard once it runs
  std::signal(SIGXFSZ, SIG_IGN);
  raise_descriptor_limit();
  reserve::install();
  const Trimmer trimmer(loop);

  Config config = Config::load(arguments);
  log::set_level(config.log_level);
  // The library then says why a client's connection failed, and when a listener loses its device.
  const log::Level library =
      config.log_level == log::Level::kInfo ? log::Level::kWarn : config.log_level;
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
  setenv("ZAP_LOG", log::kLevelNames[static_cast<std::size_t>(library)], 0);
  // Or while libfabric loads, its PSM library would answer SIGTERM by exiting without a checkpoint.
  setenv("IPATH_NO_BACKTRACE", "1", 0);
  // NOLINTEND(concurrency-mt-unsafe)

  Listeners::check(config, arguments.check);
  if (arguments.check) {
    check_only(config);
  } else {
    add_automatic_key(config);
    server.emplace(loop, arguments, std::move(config)).run();
  }
}

}  // namespace libzap::daemon
