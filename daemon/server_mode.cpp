// Setting up the process for the server, and --check.
#include <sys/resource.h>

#include <csignal>

#include "daemon/handover/successor.hpp"
#include "daemon/modes.hpp"
#include "daemon/runtime/reserve.hpp"
#include "daemon/runtime/trimmer.hpp"
#include "daemon/server.hpp"
#include "daemon/store/plan.hpp"
#include "daemon/warnings.hpp"

namespace libzap::daemon {
namespace {

// Each region and each connection takes a descriptor.
void raise_descriptor_limit() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

// A replica or a shard would be served as a region of its own.
void check_same_member(const Config& config, const DaemonRecord& running) {
  if (!running.member.empty() && (!config.cluster || config.cluster->title() != running.member)) {
    Origin().refuse("it takes a stop to leave the cluster, or to change its name or the member's");
  }
}

// Checks what only a restart in place could run into, and returns the regions that it would bring.
Inheritance check_succession(cli::MainLoop& loop, const Config& config, const Handover& rehearsal) {
  const DaemonRecord& running = rehearsal.daemon();
  const auto port_of = [](const std::string& address) {
    return address.substr(address.rfind(':') + 1);
  };
  check_same_member(config, running);
  Listeners::check_changes(config, running.listeners);
  if (const std::string& metrics = config.metrics.text;
      !metrics.empty() && port_of(metrics) != port_of(running.metrics.bound)) {
    Http::check_address(loop, metrics);
  }
  Inheritance inheritance{rehearsal.had_folder(config.state_dir.text)};
  if (!inheritance.keeps_folder && !config.state_dir.text.empty()) {
    StateFolder folder(config.state_dir.text);
    folder.create_and_lock();
    folder.begin_move(running.folder.path);
  }
  rehearsal.for_each_region([&](const RegionRecord& record) { inheritance.add(record.header); });
  return inheritance;
}

void check_only(const Config& config, const Inheritance& inheritance) {
  Acceptor::make_group(config.io);
  const StateFolder folder(config.state_dir.text);
  auto stored = plan_start(config, config.state_dir.text.empty() ? nullptr : &folder, inheritance);
  std::erase_if(stored, [](const Checkpoint& header) {
    return (header.spec.flags & ZAP_REGION_PERSIST) == 0;
  });
  for (const Checkpoint& header : stored) {
    std::ignore = folder.reservation_of(header.spec.name);
    if (header.saved_ms != 0) {
      warn_if_unfinished(folder, folder.verify(header.spec.name));
    }
  }
  warn_of_likely_mistakes(config, stored);
}

// The running daemon may rename or remove a file while this process reads its folder.
void check_beside_daemon(const Config& config, const Inheritance& inheritance) {
  constexpr int kMostTries = 4;
  for (int tries = 1; inheritance.keeps_folder && tries < kMostTries; ++tries) {
    if (!outcome_of([&] { check_only(config, inheritance); })) {
      return;
    }
  }
  check_only(config, inheritance);
}

Config load_config(const Arguments& arguments) {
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
  return config;
}

// The configuration may have changed since its check. An exit would now lose the regions, so the
// daemon then only keeps them, until the next signal.
Config load_config_or_hold(const Arguments& arguments, const Handover& inherited) {
  try {
    Config config = load_config(arguments);
    Acceptor::make_group(config.io);
    check_same_member(config, inherited.daemon());
    return config;
  } catch (const std::exception& error) {
    Config holding;
    holding.state_dir.text = inherited.daemon().folder.path;
    holding.auth.emplace();
    holding.limits.memory = UINT64_MAX;
    holding.refusal = error.what();
    return holding;
  }
}

}  // namespace

void run_server(const Arguments& arguments) {
  cli::MainLoop loop;
  std::optional<Server> server;
  loop.on_signal(SIGHUP, [&] { server->reload(); });  // caught from now, and heard once it runs
  loop.on_signal(SIGUSR2, [&] { server->restart_in_place(); });
  std::signal(SIGXFSZ, SIG_IGN);
  Successor::resume_signals();
  raise_descriptor_limit();
  reserve::install();
  const Trimmer trimmer(loop);

  std::optional<Handover> inherited = Handover::inherit();
  if (arguments.check) {
    const Config config = load_config(arguments);
    if (inherited) {
      check_beside_daemon(config, check_succession(loop, config, *inherited));
    } else {
      check_only(config, {});
    }
    cli::print_result(inherited ? kReadyToTakeOver : "Info: the configuration is good");
    return;
  }
  Config config = inherited ? load_config_or_hold(arguments, *inherited) : load_config(arguments);
  add_automatic_key(config);
  server.emplace(loop, arguments, std::move(config), std::exchange(inherited, std::nullopt)).run();
}

}  // namespace libzap::daemon
