#include "tools/doctor.hpp"

#include <algorithm>

#include "cli/buffer.hpp"
#include "cli/client.hpp"
#include "cli/program.hpp"
#include "cli/rails.hpp"
#include "support/units.hpp"
#include "tools/client_checks.hpp"
#include "tools/findings.hpp"

namespace libzap::tools {
namespace {

// The probe fills several packets of the largest MTU, because a faulty link may carry only small
// ones.
constexpr std::size_t kProbeSize = 32 * kKiB;

// The faults and notes that the doctor has collected. doctor() owns it, on the main thread.
struct Report {
  Json faults = Json::array();
  Json notes = Json::array();
  Json rails = Json::array();
  bool json = false;

  // A thorough check takes a while, so each note is printed at once.
  void add_note(const std::string& text) {
    notes.push_back(text);
    if (!json) {
      cli::print_result("OK: " + printable(text));
    }
  }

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

void try_reading(cli::Client& client, const cli::Buffer& buffer,
                 std::chrono::milliseconds timeout) {
  client.start([](const zap_event& event) { return event.type == ZAP_EVENT_READ_COMPLETE; });
  client.read(0, buffer, buffer.bytes().first(std::min(kProbeSize, client.remote_size())));
  if (!client.wait(std::chrono::steady_clock::now() + timeout)) {
    throw cli::Fatal(cli::Exit::kUnreachable, "a read got no answer within {}",
                     format_duration(timeout));
  }
}

void probe_data_path(const cli::Address& server, std::chrono::milliseconds timeout,
                     Report& report) {
  const cli::Buffer buffer(kProbeSize);
  cli::Client client(server);
  const auto on_failure = [&](cli::Exit exit, const std::string& cause) {
    if (exit == cli::Exit::kUsage) {
      throw cli::Fatal(exit, "{}", cause);
    }
    if (exit == cli::Exit::kDenied) {
      report.add_note(fmt::format("{} answers, but no data was tried: {}", server.text, cause));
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
    try_reading(client, buffer, timeout);
    report.add_note(server.text + " connects, and moves data");
  } catch (const cli::Fatal& fatal) {
    on_failure(fatal.exit(), fatal.what());
  } catch (const Error& error) {
    on_failure(cli::exit_for(error.status()), error.what());
  }
}

// A rail that the daemon has told of may be on a network that this host is not meant to use.
void check_rails(const cli::Address& server, const cli::ConnectOptions& daemon, Report& report) {
  const std::vector<RailInfo> rails = try_rails(daemon);
  for (const Json& rail : rails.size() > 1 ? cli::describe_rails(rails) : Json::array()) {
    report.rails.push_back(rail);
    if (rail["cause"].is_null() || server.rails().size() == 1) {
      report.add_note(cli::format_rail(rail));
    } else {
      report.add_failure(rail["cause"]);
    }
  }
}

// An address on an adapter may lead to more rails. A server that is no zapd has none.
void look_for_rails(const cli::Address& server, const DoctorOptions& options, Report& report) {
  const bool names_rails = server.rails().size() > 1;
  cli::ConnectOptions daemon = options.daemon;
  daemon.addresses = {server.text};
  try {
    if (names_rails || server.can(ZAP_CAP_REGISTRATION)) {
      check_rails(server, daemon, report);
    }
  } catch (const Error& error) {
    if (names_rails) {
      report.add_failure(error.what());
    }
  }
}

void check_as_client(const cli::Address& server, const DoctorOptions& options, Report& report) {
  cli::ConnectOptions daemon = options.daemon;
  daemon.addresses = {server.text};
  const OnStepPassed on_passed = [&](const std::string& step) {
    report.add_note(server.text + ": " + step);
  };
  try {
    if (!daemon.identity.empty() || !daemon.key_file.empty()) {
      try_login(daemon, kProbeSize, on_passed);
    }
    if (options.thorough) {
      // After this long the connection has been probed twice, and a faulty one would have timed
      // out.
      run_thorough_checks(daemon, options.peer_timeout * 3 / 2, on_passed);
    }
  } catch (const Error& error) {
    if (error.status() == ZAP_ERR_PARAMETER) {
      throw;
    }
    const std::string cause = fmt::format("{}: {}", server.text, error.what());
    if (error.status() == ZAP_ERR_REMOTE_PERMISSION) {
      report.add_fault(cause, "check the key; --thorough makes regions, and so needs an admin's");
    } else {
      report.add_failure(cause);
    }
  }
}

// The client's checks run only if the plain probe found no fault. With a key the probe is skipped,
// because the daemon may refuse a plain peer.
void check_server(const cli::Address& server, const DoctorOptions& options, Report& report) {
  const std::size_t faults = report.faults.size();
  if (options.daemon.identity.empty()) {
    probe_data_path(server, options.timeout, report);
  }
  if (report.faults.size() == faults) {
    check_as_client(server, options, report);
  }
}

void print(const Report& report) {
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

void doctor(std::span<const cli::Address> servers, const DoctorOptions& options) {
  const bool json = options.json;
  Report report{.json = json};
  const auto check_host = [&](const char* transport) {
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
    check_host(nullptr);
  }
  for (const cli::Address& server : servers) {
    const std::size_t faults = report.faults.size();
    const std::vector<cli::Address> rails = cli::parse_addresses(server.rails());
    for (const cli::Address& rail : rails) {
      if (check_host(zap_addr_transport(rail.handle.get()))) {
        check_server(rail, options, report);
      }
    }
    if (rails.size() > 1 || report.faults.size() == faults) {
      look_for_rails(server, options, report);
    }
  }
  if (json) {
    print_json({{"faults", report.faults}, {"notes", report.notes}, {"rails", report.rails}});
  } else {
    print(report);
  }
  if (const std::size_t count = report.faults.size(); count > 0) {
    throw cli::Fatal(cli::Exit::kFailed, "found {} fault{}", count, count == 1 ? "" : "s");
  }
}

}  // namespace libzap::tools
