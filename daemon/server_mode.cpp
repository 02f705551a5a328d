// Setting up the process for the server, and --check.
#include <sys/resource.h>

#include <csignal>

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

void check_only(const Config& config) {
  Acceptor::make_group(config.io);
  const StateFolder folder(config.state_dir.text);
  auto stored = plan_start(config, config.state_dir.text.empty() ? nullptr : &folder);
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
