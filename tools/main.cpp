// zapctl's command line. Each command is carried out by the file of its name.
#include "cli/command_line.hpp"
#include "tools/bench.hpp"
#include "tools/doctor.hpp"
#include "tools/info.hpp"

namespace libzap {
namespace {

// The options that every command takes.
struct Common {
  std::vector<std::string> written_addresses;
  cli::Waiting waiting;
  bool json = false;

  void add_to(CLI::App& command) {
    cli::add_addresses(command, written_addresses)->envname("ZAP_ADDR");
    cli::add_waiting(command, waiting);
    command.add_flag("--json", json, "Print the result as JSON");
  }

  [[nodiscard]] std::vector<cli::Address> addresses() const {
    if (written_addresses.empty()) {
      throw cli::Fatal(cli::Exit::kUsage,
                       "give an address, such as -x sock:localhost:20000, or set ZAP_ADDR");
    }
    return cli::parse_addresses(written_addresses);
  }
};

void add_bench(CLI::App& app, Common& common) {
  constexpr std::uint64_t kMostConnections = 1'000'000;
  static constexpr double kMostSeconds = 86'400;
  auto options = std::make_shared<bench::Options>();
  auto& command = *app.add_subcommand("bench", "Measure a transport, checking the data it moves");
  common.add_to(command);
  auto* listen =
      command.add_flag("--listen")->description("Be the server, until SIGINT or SIGTERM");
  auto* seconds = command.add_option("--seconds", options->seconds, "How long to run (default: 3)");
  for (CLI::Option* option : {
           command
               .add_option("--op", options->op,
                           "What to do (default: read); a send or a call is echoed")
               ->type_name("OP")
               ->check(CLI::IsMember({"read", "write", "send", "rpc", "fetch-add"})),
           cli::add_size(command, "--size", options->work.size, "Of one operation (default: 64)"),
           cli::add_count(command, "--window", options->work.window, bench::Work::kWidestWindow,
                          "Operations under way on each connection (default: 1)"),
           cli::add_count(command, "--connections", options->connections, kMostConnections,
                          "How many to open (default: 1)"),
           seconds->type_name("S"),
           command.add_flag("--check-all", options->check_all,
                            "Check every byte of every operation"),
           cli::add_count(command, "--count", options->count, UINT64_MAX,
                          "Stop after this many operations on each connection")
               ->excludes(seconds),
       }) {
    option->excludes(listen);
  }
  command.callback([&common, options, listen, &command] {
    if (options->op == "fetch-add" && command.count("--size") > 0 &&
        options->work.size != sizeof(std::uint64_t)) {
      throw cli::Fatal(cli::Exit::kUsage, "a fetch-add has 8 bytes; leave out --size");
    }
    if (!std::isgreater(options->seconds, 0) || options->seconds > kMostSeconds) {
      throw cli::Fatal(cli::Exit::kUsage, "--seconds must be above 0, and at most {}",
                       kMostSeconds);
    }
    const auto timeout = common.waiting.apply();
    options->json = common.json;
    if (listen->count() > 0) {
      bench::listen(common.addresses());
    } else {
      bench::measure(common.addresses(), *options, timeout);
    }
  });
}

void add_info(CLI::App& app, Common& common) {
  auto& command = *app.add_subcommand(
      "info", "List the plugins, libfabric's providers, and the RDMA ports and GIDs");
  command.add_flag("--json", common.json, "Print the result as JSON");
  command.callback([&common] { tools::info(common.json); });
}

void add_doctor(CLI::App& app, Common& common) {
  auto& command = *app.add_subcommand(
      "doctor", "Say what is wrong on this host, or on the way to a server, and how to mend it");
  common.add_to(command);
  command.callback([&common] {
    const auto timeout = common.waiting.apply();
    tools::doctor(cli::parse_addresses(common.written_addresses), timeout, common.json);
  });
}

void run(int argc, char** argv) {
  Common common;
  CLI::App app("The command line of zap.", "zapctl");
  app.require_subcommand(0, 1);
  add_bench(app, common);
  add_doctor(app, common);
  add_info(app, common);
  if (cli::parse(app, argc, argv) && app.get_subcommands().empty()) {
    throw cli::Fatal(cli::Exit::kUsage, "give a command; see zapctl --help");
  }
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) {
  return libzap::cli::run_program([&] { libzap::run(argc, argv); });
}
