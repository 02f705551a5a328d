#include "cli/command_line.hpp"
#include "daemon/modes.hpp"

namespace libzap::daemon {
namespace {

void run(int argc, char** argv) {
  std::string mode = "server";
  std::vector<std::string> written_addresses;
  std::uint64_t size = kMiB;
  bool strict = false;
  cli::Waiting waiting;

  CLI::App app("Exports a region of memory over zap, or writes or checks one.", "zapd");
  app.add_option("-m,--mode", mode, "What to be (default: server)")
      ->type_name("MODE")
      ->check(CLI::IsMember({"server", "writer", "reader"}));
  cli::add_addresses(app, written_addresses);
  const auto* sized = cli::add_size(app, "--size", size, "The region's size (default: 1MiB)");
  app.add_flag("--strict", strict, "Fail if there is no device for a wildcard rdma listener");
  cli::add_waiting(app, waiting);
  app.footer(
      "Examples:\n"
      "  zapd -x 'sock:*:20000' -x 'rdma:*:20001'\n"
      "  zapd -m writer -x rdma:node8:20001\n"
      "  zapd -m reader -x sock:node8:20000");
  if (!cli::parse(app, argc, argv)) {
    return;
  }
  if (written_addresses.empty()) {
    throw cli::Fatal(cli::Exit::kUsage, "give an address, such as -x '{}'; see zapd --help",
                     mode == "server" ? "sock:*:20000" : "sock:localhost:20000");
  }
  if (mode != "server" && (strict || sized->count() > 0)) {
    throw cli::Fatal(cli::Exit::kUsage, "--size and --strict are for the server, not a {}", mode);
  }

  const auto timeout = waiting.apply();
  const auto addresses = cli::parse_addresses(written_addresses);
  if (mode == "server") {
    run_server(addresses, size, strict);
    return;
  }
  const cli::Memory memory(kCheckedBytes, ZAP_ACCESS_NONE);
  const auto client = cli::Client::connect(addresses, {}, timeout);
  (mode == "writer" ? run_writer : run_reader)(*client, memory);
}

}  // namespace
}  // namespace libzap::daemon

int main(int argc, char** argv) {
  return libzap::cli::run_program([&] { libzap::daemon::run(argc, argv); });
}
