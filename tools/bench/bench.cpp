#include "tools/bench/bench.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <map>
#include <memory>
#include <vector>

#include "cli/connect.hpp"
#include "cli/json.hpp"
#include "cli/program.hpp"
#include "cli/rails.hpp"
#include "support/immovable.hpp"
#include "support/units.hpp"
#include "tools/bench/endpoint_driver.hpp"
#include "tools/bench/region_driver.hpp"
#include "tools/bench/rpc_driver.hpp"

namespace libzap::bench {
namespace {

using Drivers = std::vector<std::unique_ptr<Driver>>;

void check_message_size(const Workload& workload, const cli::Address& address) {
  const char* transport = zap_addr_transport(address.handle.get());
  if (const std::size_t limit = zap_max_msg(zap_get(transport, nullptr));
      workload.op == Op::kSend && workload.size > limit) {
    throw cli::Fatal(cli::Exit::kUsage, "a message on {} has at most {} bytes; lower --size",
                     transport, limit);
  }
}

// Waits until all drivers are done, or until `end`. It checks each driver in turn, so that a
// failure of any connection ends the run early.
void wait_until(Drivers& drivers, Clock::time_point end) {
  constexpr std::chrono::milliseconds kCheckInterval{200};
  for (bool running = true; running && Clock::now() < end;) {
    const auto next_check = std::min(end, Clock::now() + kCheckInterval);
    running = false;
    for (const auto& driver : drivers) {
      running = !driver->wait(next_check) || running;
    }
  }
}

// While this object exists, the first SIGINT or SIGTERM only ends the run early, so that the
// benchmark can still remove its region. The main thread has at most one at a time.
class StopOnSignal : Immovable {
 public:
  explicit StopOnSignal(Run& run) {
    stopping = &run.stopping;
    handle([](int /*signal*/) { *stopping.load() = true; });
  }
  ~StopOnSignal() { handle(SIG_DFL); }

 private:
  static void handle(void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
  }

  static inline std::atomic<std::atomic<bool>*> stopping;
};

// The result of a run, summed over its connections.
struct Totals {
  cli::Address server;
  std::uint64_t ops = 0;
  double seconds = 0;
  double cpu_seconds = 0;                // This counts the client's process only.
  cli::Json rails = cli::Json::array();  // It is empty unless there are several.
};

Totals drive(const Options& options, Run& run, Drivers drivers) {
  const auto start = Clock::now();
  const std::clock_t cpu_start = std::clock();
  for (const auto& driver : drivers) {
    driver->start(options.count == 0 ? UINT64_MAX : options.count);
  }
  if (options.count == 0) {
    const std::chrono::duration<double> length(options.seconds);
    wait_until(drivers, start + std::chrono::duration_cast<Clock::duration>(length));
    run.stopping = true;
  }
  wait_until(drivers, Clock::time_point::max());
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  std::uint64_t ops = 0;
  for (const auto& driver : drivers) {
    ops += driver->completed();
  }
  return {cli::Address(drivers.front()->server().text), ops, seconds, cpu_seconds};
}

void report(const Options& options, const Run& run, const Totals& totals) {
  const auto& [server, calls, seconds, cpu_seconds, rails] = totals;
  const std::uint64_t ops = calls * options.batch;
  const std::uint64_t size = run.workload.size / options.batch;
  const double rate = static_cast<double>(ops) / seconds;
  const double megabytes = rate * static_cast<double>(size) / 1e6;
  const double median = run.latencies.percentile(0.5);
  const double tail = run.latencies.percentile(0.99);
  const std::string& address = server.text;
  // On a direct transport a read or a write is one copy, so memcpy is its upper limit.
  const double limit = server.can(ZAP_CAP_DIRECT) && run.workload.op <= Op::kWrite
                           ? run.memcpy_bytes_per_second(std::chrono::milliseconds(300)) / 1e6
                           : 0;
  if (options.json) {
    cli::Json result({{"address", address},
                      {"op", options.op},
                      {"size", size},
                      {"batch", options.batch},
                      {"window", run.workload.window},
                      {"connections", options.connections},
                      {"ops", ops},
                      {"elapsed_s", seconds},
                      {"cpu_s", cpu_seconds},
                      {"ops_per_s", rate},
                      {"mb_per_s", megabytes},
                      {"p50_us", median},
                      {"p99_us", tail},
                      {"max_us", run.latencies.percentile(1)}});
    if (limit > 0) {
      result["memcpy_mb_per_s"] = limit;
    }
    if (!rails.empty()) {
      result["rails"] = rails;
    }
    cli::print_json(result);
  } else {
    cli::print_result(fmt::format(
        "{} {}{} on {}, window {} x {}: {:.0f} ops/s, {:.1f} MB/s, p50 {:.1f} us, p99 {:.1f} us{}",
        format_size(size), options.op,
        options.batch > 1 ? fmt::format(" in batches of {}", options.batch) : "", address,
        run.workload.window, options.connections, rate, megabytes, median, tail,
        limit > 0 ? fmt::format("; memcpy {:.1f} MB/s", limit) : ""));
    for (const cli::Json& rail : rails) {
      cli::print_result("  " + cli::format_rail(rail));
    }
  }
}

}  // namespace

void measure(std::span<const cli::Address> addresses, Options options,
             std::chrono::milliseconds timeout) {
  const std::map<std::string, Op> ops{{"read", Op::kRead},
                                      {"write", Op::kWrite},
                                      {"send", Op::kSend},
                                      {"rpc", Op::kRpc},
                                      {"fetch-add", Op::kFetchAdd}};
  options.workload.op = ops.at(options.op);
  if (options.workload.op == Op::kFetchAdd) {
    options.workload.size = sizeof(std::uint64_t);
  }
  options.workload.check();
  if (options.workload.slots_size() > Workload::kMaxBytes / options.batch) {
    throw cli::Fatal(cli::Exit::kUsage, "--size times --window times --batch can be at most {}",
                     format_size(Workload::kMaxBytes));
  }
  options.workload.size *= options.batch;
  for (const cli::Address& address : addresses) {
    if (options.region.empty() && address.rails().size() > 1) {
      throw cli::Fatal(cli::Exit::kUsage, "rails lead to a zapd, so add --region NAME");
    }
  }
  if (options.region.empty()) {
    options.workload.token = AccessToken::of_this_user();
  }
  const auto run = std::make_unique<Run>(options.workload, options.check_all);

  Drivers drivers;
  if (!options.region.empty()) {
    for (const cli::Address& address : addresses) {
      options.daemon.addresses.push_back(address.text);
    }
    const RegionClient client = cli::connect_to_daemon(options.daemon);
    const StopOnSignal stop_on_signal(*run);
    drivers.push_back(std::make_unique<RegionDriver>(*run, client, options.region, options.batch));
    Totals totals = drive(options, *run, std::move(drivers));
    if (const std::vector<RailInfo> rails = client.rails(); rails.size() > 1) {
      totals.rails = cli::describe_rails(rails);
    }
    report(options, *run, totals);
    return;
  }
  while (drivers.size() < options.connections) {
    if (run->workload.op == Op::kRpc) {
      drivers.push_back(std::make_unique<RpcDriver>(*run, addresses));
    } else {
      drivers.push_back(std::make_unique<EndpointDriver>(*run, addresses, timeout));
    }
    // The other connections use the address that worked for the first.
    addresses = {&drivers.back()->server(), 1};
    check_message_size(run->workload, addresses.front());
  }
  const Totals totals = drive(options, *run, std::move(drivers));
  report(options, *run, totals);
}

}  // namespace libzap::bench
