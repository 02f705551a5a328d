#include "tools/doctor.hpp"

#include <algorithm>

#include "cli/client.hpp"
#include "support/units.hpp"
#include "tools/findings.hpp"

namespace libzap::tools {
namespace {

// Several packets of the largest MTU, as a link may well carry only small ones.
constexpr std::size_t kProbeSize = 32 * kKiB;

struct Report {
  Json faults = Json::array();
  Json notes = Json::array();

  void add_fault(const std::string& cause, const std::string& remedy) {
    if (std::ranges::none_of(faults, [&](const Json& known) {
          return cause.ends_with(known["cause"].get<std::string>());
        })) {
      faults.push_back({{"cause", cause}, {"remedy", remedy}});
    }
  }

  // The library's sentences give the remedy, where there is one, after a semicolon.
  void add_failure(const std::string& text) {
    const auto split = text.find("; ");
    add_fault(text.substr(0, split),
              split == std::string::npos
                  ? "check the address, that the server runs, and any firewall in between"
                  : text.substr(split + 2));
  }
};

void try_reading(cli::Client& client, const cli::Memory& memory,
                 std::chrono::milliseconds timeout) {
  client.start([](const zap_event& event) { return event.type == ZAP_EVENT_READ_COMPLETE; });
  client.read(0, memory, memory.bytes().first(std::min(kProbeSize, client.remote_size())));
  if (!client.wait(std::chrono::steady_clock::now() + timeout)) {
    throw cli::Fatal(cli::Exit::kUnreachable, "a read got no answer within {}",
                     format_duration(timeout));
  }
}

void examine(const cli::Address& server, std::chrono::milliseconds timeout, Report& report) {
  const cli::Memory memory(kProbeSize, ZAP_ACCESS_NONE);
  cli::Client client(server);
  const auto on_failure = [&](cli::Exit exit, const std::string& cause) {
    if (exit == cli::Exit::kUsage) {
      throw cli::Fatal(exit, "{}", cause);
    }
    if (exit == cli::Exit::kDenied) {
      report.notes.push_back(
          fmt::format("{} answers, but no data was tried: {}", server.text, cause));
    } else if (exit == cli::Exit::kUnreachable && client.has_connected()) {
      report.add_fault(fmt::format("{} connects, but moves no data: {}", server.text, cause),
                       "check that both hosts and the switches have the same MTU, that nothing "
                       "drops RoCE's UDP port 4791, and that the server is not stopped");
    } else {
      report.add_failure(cause);
    }
  };
  try {
    client.open({}, timeout);
    try_reading(client, memory, timeout);
    report.notes.push_back(server.text + " connects, and moves data");
  } catch (const cli::Fatal& fatal) {
    on_failure(fatal.exit(), fatal.what());
  } catch (const Failure& failure) {
    on_failure(cli::exit_for(failure.status()), failure.what());
  }
}

void print(const Report& report) {
  for (const Json& note : report.notes) {
    cli::print_result("OK: " + printable(note.get<std::string>()));
  }
  for (const Json& fault : report.faults) {
    cli::print_result(fmt::format("Fault: {}\n  Remedy: {}",
                                  printable(fault["cause"].get<std::string>()),
                                  printable(fault["remedy"].get<std::string>())));
  }
  if (report.faults.empty()) {
    cli::print_result("No fault found.");
  }
}

}  // namespace

void doctor(std::span<const cli::Address> servers, std::chrono::milliseconds timeout, bool json) {
  Report report;
  const auto examine_host = [&](const char* transport) {
    const Json findings = inspect(transport);
    for (const Json& fault : findings["faults"]) {
      report.add_fault(fault["cause"], fault["remedy"]);
    }
    if (findings["plugins"].empty()) {
      report.add_fault("there is no transport plugin", "install libzap whole, or set ZAP_LIBPATH");
    }
    return std::ranges::all_of(findings["plugins"],
                               [](const Json& each) { return each["error"].is_null(); });
  };
  if (servers.empty()) {
    examine_host(nullptr);
  }
  for (const cli::Address& server : servers) {
    if (examine_host(zap_addr_transport(server.handle.get()))) {
      examine(server, timeout, report);
    }
  }
  json ? print_json({{"faults", report.faults}, {"notes", report.notes}}) : print(report);
  if (const std::size_t count = report.faults.size(); count > 0) {
    throw cli::Fatal(cli::Exit::kFailed, "found {} fault{}", count, count == 1 ? "" : "s");
  }
}

}  // namespace libzap::tools
