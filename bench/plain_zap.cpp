// plain-zap read|write SIZE WINDOW CONNECTIONS DURATION: a benchmark that knows only zap.h, so it
// runs on LDMS's zap too. Its memory is from malloc(), and it posts from its callbacks. It forks
// its own server, works over sock on loopback, checks the bytes at the end, and prints a JSON
// object.
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zap/zap.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <span>
#include <thread>
#include <vector>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Clock = std::chrono::steady_clock;

// The benchmark's parameters and state. Each process has its own copy, which its main thread and
// I/O threads share. Each connection has `window` slots, which all read or write the server's one
// map. All slots take their bytes from one buffer. Each connection has one destination, as in the
// other projects' benchmarks.
struct Job {
  bool reads;
  std::size_t size;
  std::size_t window;
  std::size_t connections;
  std::vector<char> memory{};
  zap_map_t map = nullptr;
  std::atomic<std::size_t> shared = 0;  // This counts the connections that have received the map.
  std::atomic<std::size_t> idle_slots = 0;
  std::atomic<bool> stopping = false;
};

struct Slot {
  zap_map_t remote = nullptr;
  std::size_t index = 0;
  std::size_t done = 0;
};

Job* job;

[[noreturn]] void fail(const char* what) {
  std::fprintf(stderr, "Error: %s\n", what);
  _exit(1);
}

void check(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    fail(zap_err_str(status));
  }
}

char pattern_at(std::size_t offset) {
  constexpr std::size_t kPrime = 251;
  return static_cast<char>(offset % job->size % kPrime + 1);
}

zap_t open_with_memory(std::size_t slots, bool filled) {
  job->memory.resize(slots * job->size);
  for (std::size_t offset = 0; filled && offset < job->memory.size(); ++offset) {
    job->memory[offset] = pattern_at(offset);
  }
  zap_t zap = zap_get("sock", nullptr);
  check(zap == nullptr ? ZAP_ERR_TRANSPORT : ZAP_ERR_OK);
  check(zap_map(&job->map, job->memory.data(), job->memory.size(),
                static_cast<zap_access_t>(ZAP_ACCESS_READ | ZAP_ACCESS_WRITE)));
  return zap;
}

// The unmap orders the I/O threads' writes before these reads.
void check_memory() {
  check(zap_unmap(job->map));
  for (std::size_t offset = 0; offset < job->memory.size(); ++offset) {
    if (job->memory[offset] != pattern_at(offset)) {
      fail("wrong data");
    }
  }
}

void on_server_event(zap_ep_t ep, zap_event_t event) {
  if (event->type == ZAP_EVENT_CONNECT_REQUEST) {
    check(zap_accept(ep, on_server_event, nullptr, 0));
  } else if (event->type == ZAP_EVENT_CONNECTED) {
    check(zap_share(ep, job->map, nullptr, 0));
  }
}

// Writes the server's address to `channel`, and serves until the client closes that.
[[noreturn]] void serve(int channel) {
  zap_ep_t ep =
      zap_new(open_with_memory(job->reads ? 1 : job->connections, job->reads), on_server_event);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  sockaddr_in none{};
  socklen_t size = sizeof address;
  check(zap_listen(ep, reinterpret_cast<sockaddr*>(&address), size));
  // LDMS's zap fills in the local name, and then fails because there is no remote one.
  zap_get_name(ep, reinterpret_cast<sockaddr*>(&address), reinterpret_cast<sockaddr*>(&none),
               &size);
  if (write(channel, &address, sizeof address) < 0 || read(channel, &none, 1) < 0) {
    fail("the client has gone");
  }
  check_memory();
  _exit(0);
}

void post(zap_ep_t ep, Slot& slot) {
  char* local = &job->memory[job->reads ? slot.index / job->window * job->size : 0];
  char* remote =
      zap_map_addr(slot.remote) + (job->reads ? 0 : slot.index / job->window * job->size);
  check(job->reads ? zap_read(ep, slot.remote, remote, job->map, local, job->size, &slot)
                   : zap_write(ep, job->map, local, slot.remote, remote, job->size, &slot));
}

void on_client_event(zap_ep_t ep, zap_event_t event) {
  if (event->type == ZAP_EVENT_RENDEZVOUS) {
    for (Slot& slot : std::span(static_cast<Slot*>(zap_get_ucontext(ep)), job->window)) {
      slot.remote = event->map;
    }
    ++job->shared;
  } else if (event->type == ZAP_EVENT_READ_COMPLETE || event->type == ZAP_EVENT_WRITE_COMPLETE) {
    check(event->status);
    Slot& slot = *static_cast<Slot*>(event->context);
    ++slot.done;
    if (job->stopping.load(std::memory_order_relaxed)) {
      ++job->idle_slots;
    } else {
      post(ep, slot);
    }
  } else if (event->type != ZAP_EVENT_CONNECTED && !job->stopping) {
    fail(zap_event_str(event->type));
  }
}

void await(const std::atomic<std::size_t>& count, std::size_t least) {
  using namespace std::chrono_literals;
  for (const auto deadline = Clock::now() + 30s; count < least; std::this_thread::sleep_for(1ms)) {
    if (Clock::now() > deadline) {
      fail("the server does not answer");
    }
  }
}

// The CPU time and resident memory of the client and the server together.
struct Usage {
  explicit Usage(pid_t server) {
    for (const pid_t process : {getpid(), server}) {
      clockid_t clock = 0;
      timespec time{};
      clock_getcpuclockid(process, &clock);
      clock_gettime(clock, &time);
      cpu_us += static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
      double pages = 0;
      std::ifstream(fmt::format("/proc/{}/statm", process)) >> pages >> pages;
      resident_bytes += pages * static_cast<double>(sysconf(_SC_PAGESIZE));
    }
  }

  double cpu_us = 0;
  double resident_bytes = 0;
};

void measure(int channel, pid_t server, std::chrono::milliseconds length) {
  constexpr std::size_t kMaxConnecting = 256;
  std::vector<Slot> slots(job->connections * job->window);
  std::vector<zap_ep_t> eps(job->connections);
  zap_t zap = open_with_memory(job->reads ? job->connections : 1, !job->reads);
  sockaddr_in address{};
  if (read(channel, &address, sizeof address) != sizeof address) {
    fail("the server did not start");
  }
  const Usage unconnected(server);
  for (std::size_t index = 0; index < eps.size(); ++index) {
    await(job->shared, std::max(index, kMaxConnecting) - kMaxConnecting);
    eps[index] = zap_new(zap, on_client_event);
    zap_set_ucontext(eps[index], &slots[index * job->window]);
    check(
        zap_connect(eps[index], reinterpret_cast<sockaddr*>(&address), sizeof address, nullptr, 0));
  }
  await(job->shared, eps.size());

  const Usage before(server);
  const auto start = Clock::now();
  for (std::size_t index = 0; index < slots.size(); ++index) {
    slots[index].index = index;
    post(eps[index / job->window], slots[index]);
  }
  std::this_thread::sleep_until(start + length);
  job->stopping = true;
  await(job->idle_slots, slots.size());
  const std::chrono::duration<double> taken = Clock::now() - start;
  const Usage after(server);

  check_memory();
  int status = 0;
  if (shutdown(channel, SHUT_WR) != 0 || waitpid(server, &status, 0) != server || status != 0) {
    fail("the server failed");
  }
  double ops = 0;
  for (const Slot& slot : slots) {
    ops += static_cast<double>(slot.done);
  }
  fmt::print(
      R"({{"ops_per_s":{:.0f},"cpu_us_per_op":{:.3f},"bytes_per_endpoint":{:.0f}}})"
      "\n",
      ops / taken.count(), (after.cpu_us - before.cpu_us) / ops,
      (after.resident_bytes - unconnected.resident_bytes) / 2 / static_cast<double>(eps.size()));
}

void run(std::span<char*> arguments) {
  const std::string_view op = arguments.size() == 5 ? arguments[0] : "";
  if (op != "read" && op != "write") {
    fail("the arguments are read|write SIZE WINDOW CONNECTIONS DURATION");
  }
  job = new Job{op == "read", parse_size(arguments[1]), parse_size(arguments[2]),
                parse_size(arguments[3])};
  const auto length = parse_duration(arguments[4]);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  std::signal(SIGPIPE, SIG_IGN);

  std::array<int, 2> channel{};
  const pid_t server = socketpair(AF_UNIX, SOCK_STREAM, 0, channel.data()) == 0 ? fork() : -1;
  if (server < 0) {
    throw system_failure("cannot start the server");
  }
  close(channel[server == 0 ? 0 : 1]);
  if (server == 0) {
    serve(channel[1]);
  } else {
    measure(channel[0], server, length);
  }
}

}  // namespace
}  // namespace libzap

// The program exits without tearing down, because that is no part of what it measures.
int main(int argc, char** argv) {
  try {
    libzap::run(std::span(argv, static_cast<std::size_t>(argc)).subspan(1));
  } catch (const std::exception& error) {
    libzap::fail(error.what());
  }
  std::fflush(stdout);
  _exit(0);
}
