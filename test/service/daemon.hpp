// A zapd with a folder of its own, and the ways to talk to it.
#pragma once

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <zap/zap.hpp>

#include "protocol/key.hpp"
#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {

using Words = std::vector<std::string>;
using namespace std::chrono_literals;
using nlohmann::json;
using testing::Not;

inline Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline std::string slurp(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return content.str();
}

inline const std::string kRestarted = "restarted in place";

// Sends SIGUSR2, and waits until the daemon says that it has restarted or why it has not.
void restart_in_place(Process& daemon, const std::string& outcome = kRestarted);

class Daemon : Immovable {
 public:
  // It starts at once, unless it has no address. In `yaml`, each NAME.key is made if it is new.
  explicit Daemon(Words addresses = {}, const std::string& yaml = "");
  ~Daemon();

  [[nodiscard]] std::string path(const std::string& name) const {
    return folder_.path() + "/" + name;
  }
  // NOLINTNEXTLINE(modernize-use-nodiscard): its path is often known already
  std::string put(const std::string& name, const std::string& content) const;
  void configure(const std::string& yaml) const;

  // Again at the same ports, if it has run before.
  void start();
  void stop(int signal = SIGTERM);
  void restart(int signal = SIGTERM) {
    stop(signal);
    start();
  }
  void reload(const std::string& yaml, const std::string& outcome = "reloaded the configuration");
  void restart_in_place(const std::string& outcome = kRestarted) const {
    test::restart_in_place(*process_, outcome);
  }

  [[nodiscard]] Words command() const;
  [[nodiscard]] Process& process() const { return *process_; }
  [[nodiscard]] const std::string& address(std::size_t index = 0) const {
    return addresses_.at(index);
  }

  // A zapctl command, with a key if one is named.
  [[nodiscard]] Words ctl(const Words& words, const std::string& key = "") const;
  [[nodiscard]] json ask(const Words& words, const std::string& key = "") const {
    return json::parse(expect_success(ctl(words + Words{"--json"}, key)));
  }
  [[nodiscard]] RegionClient client(const std::string& key = "",
                                    std::chrono::milliseconds timeout = kPatience) const;

  // The file in the folder "state" that has the region's checkpoint, or its reserved generation.
  [[nodiscard]] std::string stored(const std::string& region,
                                   const std::string& extension = ".zap") const;

  // The whole response to a GET, if it serves metrics.
  [[nodiscard]] std::string get(const std::string& target) const;
  [[nodiscard]] double metric(const std::string& name) const;  // one that has no labels

 private:
  Folder folder_;
  Words addresses_;
  std::unique_ptr<Process> process_;
};

// A daemon's tests on each transport.
class Regions : public Programs {};

inline const Words kOnSock{"sock:127.0.0.1:0"};
inline const Words kOnShm{"shm:localhost:0"};
inline constexpr std::uint64_t kNotSmall = 64 * kKiB + 1;  // such a region always has a descriptor

// Runs a line of bash, in which "$@" is `command`.
inline Words in_shell(const std::string& line, Words command) {
  command.front() = program_path(command.front());
  return Words{"/bin/bash", "-c", line, "bash"} + command;
}

inline std::string read_text(const Region& region, std::uint64_t offset, std::size_t length) {
  std::string text(length, '?');
  region.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

inline void write_text(const Region& region, std::uint64_t offset, std::string_view text) {
  region.write(offset, std::as_bytes(std::span(text)));
}

inline std::string load_text(const Region& region) {
  std::vector<std::byte> value;
  region.load(value);
  return {reinterpret_cast<const char*>(value.data()), value.size()};
}

// Gives its generation.
inline std::uint64_t store_text(Region& region, std::string_view text) {
  return region.store(std::as_bytes(std::span(text))).generation;
}

inline bool is_sanitized() { return build_flags().find("-fsanitize") != std::string::npos; }

// For the scripts that use hosts.sh.
bool can_make_hosts();
Words on_two_hosts(const std::string& script);

// Until the region has that text, and is stale with that cause or, without one, fresh.
void await_state(const RegionClient& client, const std::string& name, const std::string& text,
                 const std::string& cause = "");

void expect_good_metrics(const Daemon& daemon);
void expect_error(const std::function<void()>& call, zap_err_t status, const std::string& text);

}  // namespace libzap::test
