#include "cli/command_line.hpp"
#include "daemon/handover/successor.hpp"
#include "daemon/modes.hpp"

namespace libzap::daemon {
namespace {

void run(int argc, char** argv) {
  std::string mode = "server";
  Arguments arguments;
  arguments.invocation = own_invocation(argc, argv);
  cli::Waiting waiting;

  CLI::App app("Exports regions of memory over zap, or writes or checks one.", "zapd");
  app.add_option("-m,--mode", mode, "What to be (default: server)")
      ->type_name("MODE")
      ->check(CLI::IsMember({"server", "writer", "reader"}));
  cli::add_addresses(app, arguments.addresses);
  const std::array for_server{
      app.add_option("-c,--config", arguments.config_file, "The configuration: zapd.yaml(5)")
          ->type_name("FILE")
          ->check([](const std::string& path) { return path.empty() ? "it names no file" : ""; }),
      app.add_flag("--check", arguments.check, "Only check the configuration"),
      cli::add_size(app, "--size", arguments.size, "Of the region 'default' (default: 1MiB)"),
      app.add_flag("--open", arguments.open, "Let everyone read and write every region"),
      app.add_flag("--strict", arguments.strict,
                   "Fail if there is no device for a wildcard rdma listener"),
      app.add_option("--log-level", arguments.log_level, "How much to say (default: info)")
          ->type_name("LEVEL")
          ->check(CLI::IsMember({"error", "warn", "info", "debug"})),
  };
  cli::add_waiting(app, waiting);
  app.footer(
      "Examples:\n"
      "  zapd -x 'sock:*:20000' -x 'rdma:*:20001'\n"
      "  zapd -c /etc/zapd/zapd.yaml\n"
      "  zapd -m writer -x rdma:node8:20001\n"
      "  zapd -m reader -x sock:node8:20000");
  if (!cli::parse(app, argc, argv)) {
    return;
  }
  arguments.poll = waiting.poll;
  arguments.handshake_timeout = waiting.apply();
  if (mode == "server") {
    run_server(arguments);
    return;
  }

  for (const CLI::Option* option : for_server) {
    if (option->count() > 0) {
      throw cli::Fatal(cli::Exit::kUsage, "{} is for the server, not a {}", option->get_name(),
                       mode);
    }
  }
  if (arguments.addresses.empty()) {
    throw cli::Fatal(cli::Exit::kUsage,
                     "give an address, such as -x sock:localhost:20000; see zapd --help");
  }
  const auto addresses = cli::parse_addresses(arguments.addresses);
  const cli::Buffer memory(kCheckedBytes);
  const auto client = cli::Client::connect(addresses, {}, arguments.handshake_timeout);
  (mode == "writer" ? run_writer : run_reader)(*client, memory);
}

}  // namespace
}  // namespace libzap::daemon

int main(int argc, char** argv) {
  return libzap::cli::run_program([&] { libzap::daemon::run(argc, argv); });
}
