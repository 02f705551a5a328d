// The server's life: starting, reloading and stopping.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "daemon/modes.hpp"
#include "daemon/service/http.hpp"
#include "daemon/service/reserve.hpp"
#include "daemon/supervisor.hpp"
#include "daemon/trimmer.hpp"

namespace libzap::daemon {
namespace {

void warn_of_idle_rights(const Config& config) {
  const auto listed = std::ranges::find_if(
      config.regions, [](const Declaration& each) { return !each.rights.empty(); });
  if (!config.auth && listed != config.regions.end()) {
    log::warn("{}: without an auth section, 'read' and 'write' keep nobody out",
              listed->origin.text);
  }
}

template <typename Value>
void keep_until_restart(Value& next, const Value& running, const char* key) {
  if (std::exchange(next, running) != running) {
    log::warn("the change to '{}' takes a restart", key);
  }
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
        listeners_(loop, service_.door()) {}

  void run() {
    std::exception_ptr failure;
    try {
      start();
      loop_.run();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const std::size_t unsaved = stop();
    if (failure) {
      std::rethrow_exception(failure);
    }
    if (unsaved > 0) {
      throw cli::Fatal(cli::Exit::kFailed, "{} of the last checkpoints failed", unsaved);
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
      if (config_.auth && !next->auth) {  // as in a file that is still being written
        Origin{arguments_.config_file}.refuse(
            "it has no auth section; removing that takes a restart");
      }
      keep_until_restart(next->listen, config_.listen, "listen");
      keep_until_restart(next->state_dir, config_.state_dir, "state_dir");
      keep_until_restart(next->metrics, config_.metrics, "metrics");
      keep_until_restart(next->io, config_.io, "io");
      Listeners::check(*next, true);
      store_.prepare(*next, [this, next](const Outcome& failure) {
        failure ? end_reload(failure) : apply(std::move(*next));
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
    warn_if_open();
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

  void warn_if_open() const {
    warn_of_idle_rights(config_);
    if (!config_.auth && listeners_.reach_beyond_host()) {
      log::warn("there is no auth, so anyone who can connect may read and write every region");
    }
  }

  void apply(Config next) {
    if (stopping_) {
      return;
    }
    config_ = std::move(next);
    log::set_level(config_.log_level);
    store_.adopt(config_);
    const Outcome collecting = service_.collector().configure(config_.collect);
    listeners_.refresh(config_);
    warn_if_open();
    service_.enforce(config_, [this, collecting](const Outcome& failure) {
      end_reload(failure ? failure : collecting, "applied only part of the configuration");
    });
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

  // Returns how many regions it could not save.
  std::size_t stop() {
    stopping_ = true;
    tell_supervisor("STOPPING=1");
    http_.reset();
    listeners_.close();
    service_.collector().close();
    service_.door().close();
    loop_.run_until([this] { return service_.door().connections() == 0; });
    std::size_t unsaved = 0;
    if (started_) {
      store_.close([&](const Outcome& failure) { unsaved += failure ? 1U : 0U; });
    }
    loop_.run_until([this] { return store_.idle(); });
    return unsaved;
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
};

// Each region and each connection takes a descriptor.
void raise_descriptor_limit() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void check_only(const Config& config) {
  Door::make_group(config.io);
  const StateFolder folder(config.state_dir.text);
  plan_start(config, config.state_dir.text.empty() ? nullptr : &folder);
  warn_of_idle_rights(config);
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
    server.emplace(loop, arguments, std::move(config)).run();
  }
}

}  // namespace libzap::daemon
