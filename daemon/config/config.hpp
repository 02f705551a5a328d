// What the server is told to do: zapd.yaml(5).
#pragma once

#include <zap/group.h>

#include <chrono>
#include <map>
#include <optional>

#include "daemon/config/cluster_config.hpp"
#include "daemon/runtime/log.hpp"
#include "protocol/key.hpp"

namespace libzap::daemon {

using region::kDefaultRegion;

// A value that may turn out to be wrong only later.
struct Setting {
  std::string text;
  Origin origin;

  bool operator==(const Setting& other) const { return text == other.text; }
};

struct Auth {
  bool anonymous = false;
  std::map<std::string, std::vector<region::Key>> keys;  // of each identity, any of which will do
  std::vector<std::string> admins;
};

struct Declaration : region::Spec {
  Origin origin;
};

// Rights to the regions that producers make, by a pattern of their names.
struct Rule {
  std::string pattern;
  region::Rights rights;
};

// An entry under `collect`.
struct Collection {
  [[nodiscard]] bool is_pattern() const { return region.find('*') != std::string::npos; }
  [[nodiscard]] std::string name_here(const std::string& name) const;
  [[nodiscard]] std::string title() const {
    return fmt::format("'{}' from {}", region, from.front());
  }
  bool operator==(const Collection&) const = default;

  std::vector<std::string> from;
  std::vector<std::string> whole_from;  // as Config::complete() gives them
  std::string region;
  std::string as = "*";
  std::chrono::milliseconds every = std::chrono::seconds(1);
  std::optional<std::chrono::milliseconds> offset;
  std::string identity;
  std::string key_file;
  std::vector<std::string> readers;
};

using region::matches_name;

// An entry under `spaces`: who may manage the regions whose names match, and within what quota.
struct Space {
  std::string pattern;
  std::vector<std::string> owners{};
  std::vector<std::string> readers{};
  std::optional<std::uint64_t> memory{};
  std::optional<std::uint64_t> regions{};
  std::uint64_t expire_ms = 0;
};

// A name belongs to the first space that it matches. This returns null if there is none.
const Space* space_of(const std::vector<Space>& spaces, const std::string& name);

// How the program was started, so that it can be started again.
struct Invocation {
  std::string program;  // the file's path, which may since have come to name another
  std::vector<std::string> words;
  std::vector<std::string> environment;
};

// What the command line adds to the file, or puts in its place.
struct Arguments {
  Invocation invocation;
  std::string config_file;
  std::vector<std::string> addresses;
  std::uint64_t size = 0;
  std::string poll;
  std::string log_level;
  bool open = false;
  bool strict = false;
  bool check = false;
  std::chrono::milliseconds handshake_timeout{};
};

struct Config {
  // Reads the file, if there is one, and the keys that it names. Throws Failure.
  static Config load(const Arguments& arguments);

  // Only state_dir and the regions, whatever is wrong with the rest of the file.
  static Config load_declarations(const Arguments& arguments);

  struct Io {
    unsigned threads = 0;
    zap_poll poll = ZAP_POLL_DEFAULT;
    Setting cpus;

    bool operator==(const Io&) const = default;
  };

  struct Limits {
    std::uint64_t memory = 0;
    std::uint64_t connections = 16384;
    std::uint64_t regions = 1'000'000;
    Origin origin;
  };

  // The address with the options that the sections `tls` and `rdma` give it.
  [[nodiscard]] std::string complete(const std::string& address) const;

  std::vector<Setting> listen;
  std::multimap<std::string, std::pair<std::string, std::string>> options;  // by transport
  Setting state_dir;
  Setting metrics;
  std::chrono::milliseconds checkpoint_interval = std::chrono::minutes(1);
  log::Level log_level = log::Level::kInfo;
  Io io;
  Limits limits;
  std::optional<Auth> auth;
  bool open = false;                         // without `auth`: everyone may use every region
  std::optional<region::Key> automatic_key;  // without `auth`; the server adds it
  std::vector<Declaration> regions;          // the default one among them
  std::vector<Rule> rules;
  std::vector<Space> spaces;
  std::vector<Collection> collect;
  std::optional<ClusterConfig> cluster;

  // Set in place of all the above, if a restart in place has found the file to be bad.
  std::string refusal;
};

// The value of an address's first option of that name which has one, or "".
std::string option_in(const std::string& address, const std::string& name);

}  // namespace libzap::daemon
