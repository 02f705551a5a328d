// What the tests of crowds, floods, faults and shortages share.
#pragma once

#include <sys/resource.h>

#include <thread>

#include "test/service/daemon.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {

// On each transport.
class Survival : public Programs {
 protected:
  void SetUp() override;
};

// For a test whose peer does not read, or does not log in: on a slow machine a deadline would end
// that connection before the test had seen what it looks for.
class NoDeadlines {
  Setting handshake_{"ZAP_HANDSHAKE_TIMEOUT", "10m"};
  Setting peer_{"ZAP_PEER_TIMEOUT", "10m"};
};

std::size_t descriptors_of(pid_t process);

// What a process holds, to be compared with what it holds later.
class Level {
 public:
  explicit Level(pid_t process);

  [[nodiscard]] std::size_t descriptors() const { return descriptors_; }

  // Memory is not compared under a sanitizer, which keeps what is freed.
  void expect_memory_within(std::size_t slack) const;
  void expect_return(std::size_t slack = 2 * kMiB) const;

 private:
  pid_t process_;
  std::size_t descriptors_;
  std::size_t shared_mappings_;
  std::size_t bytes_;
};

// A sound client of a daemon. It connects, writes and verifies, again and again, and none of that
// may fail.
class Regular : Immovable {
 public:
  explicit Regular(const Daemon& daemon);

  // Returns after a whole round that began after the call.
  void expect_served();

 private:
  void visit(const Daemon& daemon, const std::stop_token& stop);

  std::atomic<unsigned> rounds_ = 0;
  std::jthread thread_;
};

// After some clients have been, as the first ones start threads and fill caches.
Level level_in_use(const Daemon& daemon);

// A peer of zapd's that makes no calls, with the map of the region `default`.
struct PlainClient {
  explicit PlainClient(const std::string& address);

  Peer peer;
  Remote region;
};

// Changes a soft limit of a running process, and gives the one before.
rlim_t set_limit(pid_t process, decltype(RLIMIT_DATA) resource, rlim_t soft);

// A line of /proc/PID/status that is in KiB, such as VmData, in bytes.
std::size_t status_bytes(pid_t process, const std::string& name);

// Whether this process and its children may have that many descriptors.
bool allow_descriptors(rlim_t count);

// Made before a process starts. A log may repeat itself 10 times in 10 s, so its length depends on
// how long a test takes.
class LogWatch {
 public:
  void expect_few_lines(const Process& process) const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace libzap::test
