// From the file and the command line to a Config.
#include <fcntl.h>
#include <sched.h>
#include <strings.h>
#include <zap/region.h>

#include <algorithm>
#include <filesystem>

#include "cli/address.hpp"
#include "daemon/config/config.hpp"
#include "daemon/config/identity.hpp"
#include "support/file.hpp"
#include "support/host_memory.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

constexpr std::array kPollModes{"sleep", "adaptive", "busy"};

template <std::size_t kCount>
std::size_t choose(const std::string& text, const std::array<const char*, kCount>& words) {
  std::string known;
  for (std::size_t index = 0; index < kCount; ++index) {
    if (strcasecmp(text.c_str(), words[index]) == 0) {
      return index;
    }
    known += fmt::format("{}{}", index == 0 ? "" : ", ", words[index]);
  }
  throw Failure(ZAP_ERR_PARAMETER, "'{}' is not one of {}", text, known);
}

bool parse_flag(const std::string& text) {
  return choose(text, std::array{"true", "false", "yes", "no", "on", "off"}) % 2 == 0;
}

zap_poll parse_poll(const std::string& text) {
  return static_cast<zap_poll>(ZAP_POLL_SLEEP + choose(text, kPollModes));
}

log::Level parse_level(const std::string& text) {
  return static_cast<log::Level>(choose(text, log::kLevelNames));
}

std::uint64_t parse_bytes(const std::string& text) {
  const std::uint64_t size = parse_size(text);
  return size > 0 ? size : throw Failure(ZAP_ERR_PARAMETER, "it must be at least 1 byte");
}

std::string parse_name(const std::string& text) {
  region::check_name(text, "a region's name");
  return text;
}

std::string parse_address(const std::string& text) { return cli::Address(text).text; }

std::chrono::milliseconds parse_offset(const std::string& text) {
  const std::size_t unit = std::min(text.find_first_not_of('0'), text.size());
  if (unit == 0 || text.find_first_of("123456789") != std::string::npos) {
    return parse_duration(text);
  }
  constexpr std::array kUnits{"ms", "s", "m", "h"};
  if (unit < text.size()) {
    choose(text.substr(text.find_last_of("0 ") + 1), kUnits);
  }
  return {};
}

std::uint64_t count_of(const Yaml& value, std::uint64_t most) {
  return value.as([&](const std::string& text) {
    const std::uint64_t count = parse_number(text).value_or(0);
    return count > 0 && count <= most
               ? count
               : throw Failure(ZAP_ERR_PARAMETER, "'{}' is not a number from 1 to {}", text, most);
  });
}

std::vector<std::string> patterns_of(const Yaml& value) {
  std::vector<std::string> patterns;
  for (const Yaml& element : value.list()) {
    element.as([](const std::string& text) { region::check_name(text, "an identity"); });
    patterns.push_back(element.text());
  }
  return patterns;
}

class ConfigReader {
 public:
  ConfigReader(Config& config, const std::string& path)
      : config_(config), folder_(std::filesystem::path(path).parent_path()) {}

  void read(const Yaml& file) {
    file.read({
        {"listen", [&](auto& value) { read_listen(value); }},
        {"state_dir", [&](auto& value) { read_state_dir(value); }},
        {"checkpoint_interval",
         [&](auto& value) { config_.checkpoint_interval = value.as(parse_duration); }},
        {"metrics", [&](auto& value) { read_metrics(value); }},
        {"log_level", [&](auto& value) { config_.log_level = value.as(parse_level); }},
        {"io", [&](auto& value) { read_io(value); }},
        {"limits", [&](auto& value) { read_limits(value); }},
        {"tls", [&](auto& value) { read_tls(value); }},
        {"rdma", [&](auto& value) { read_rdma(value); }},
        {"auth", [&](auto& value) { read_auth(value); }},
        {"regions", [&](auto& value) { read_regions(value); }},
        {"spaces", [&](auto& value) { read_spaces(value); }},
        {"publish", [&](auto& value) { read_publish(value); }},
        {"collect", [&](auto& value) { read_collect(value); }},
        {"cluster", [&](auto& value) { read_cluster(value); }},
    });
    for (const Declaration& each : config_.regions) {
      if ((each.flags & ZAP_REGION_PERSIST) != 0 && config_.state_dir.text.empty()) {
        each.origin.refuse("'{}' can persist only if there is a state_dir", each.name);
      }
    }
  }

  void read_declarations(const Yaml& file) {
    for (const Yaml& value : file.entries()) {
      if (value.key() == "state_dir") {
        read_state_dir(value);
      } else if (value.key() == "regions") {
        read_regions(value);
      }
    }
  }

 private:
  [[nodiscard]] std::string path_of(const Yaml& value) const {
    if (value.text().empty()) {
      value.origin().refuse("{} needs a path", value.key());
    }
    return folder_ / value.text();
  }

  void read_cluster(const Yaml& section) {
    config_.cluster = ClusterConfig::read(section, [this](auto& value) { return path_of(value); });
  }

  void read_state_dir(const Yaml& value) {
    config_.state_dir = {path_of(value), value.origin()};
    const std::string inside = config_.state_dir.text + "/.";
    if (access(inside.c_str(), F_OK) != 0 && errno == ENOTDIR) {
      value.origin().refuse("state_dir: '{}' is not a folder", config_.state_dir.text);
    }
  }

  void read_listen(const Yaml& list) {
    for (const Yaml& element : list.list()) {
      const std::string text = element.as(parse_address);
      const Setting added{text, element.origin()};
      if (!text.substr(0, text.find(',')).ends_with(":0") &&
          std::ranges::count(config_.listen, added) > 0) {
        added.origin.refuse("listen: {} is repeated", text);
      }
      config_.listen.push_back(added);
    }
  }

  void read_metrics(const Yaml& value) {
    zap_addr_t parsed = nullptr;
    const zap_err_t status = zap_addr_parse(&parsed, ("sock:" + value.text()).c_str());
    zap_addr_free(parsed);
    if (status != ZAP_ERR_OK || value.text().find_first_of("/,") != std::string::npos) {
      value.origin().refuse("metrics: '{}' is not of the form HOST:PORT", value.text());
    }
    config_.metrics = {value.text(), value.origin()};
  }

  void read_io(const Yaml& section) {
    Config::Io& io = config_.io;
    section.read({
        {"threads",
         [&](auto& value) { io.threads = static_cast<unsigned>(count_of(value, CPU_SETSIZE)); }},
        {"poll", [&](auto& value) { io.poll = value.as(parse_poll); }},
        {"cpus",
         [&](auto& value) {
           io.cpus.origin = value.origin();
           for (const Yaml& element : value.list()) {
             io.cpus.text += (io.cpus.text.empty() ? "" : ",") + element.text();
           }
         }},
    });
  }

  void read_limits(const Yaml& section) {
    Config::Limits& limits = config_.limits;
    limits.origin = section.origin();
    section.read({
        {"memory", [&](auto& value) { limits.memory = value.as(parse_bytes); }},
        {"connections", [&](auto& value) { limits.connections = count_of(value, UINT32_MAX); }},
        {"regions", [&](auto& value) { limits.regions = count_of(value, kMiB); }},
    });
  }

  void add_option(const char* transport, const std::string& name, const std::string& text,
                  const Yaml& value) {
    if (text.find(',') != std::string::npos) {
      value.origin().refuse("{}: '{}' cannot have a comma in it", value.key(), text);
    }
    config_.options.emplace(transport, std::pair(name, text));
  }

  void read_tls(const Yaml& section) {
    const auto add_file = [&](const Yaml& value) {
      const std::string path = path_of(value);
      value.as([&](auto& /*text*/) { File::open(path, O_RDONLY); });
      add_option("tls", value.key(), path, value);
    };
    section.read({{"cert", add_file}, {"key", add_file}, {"ca", add_file}, {"crl", add_file}});
  }

  void read_rdma(const Yaml& section) {
    const auto add_devices = [&](const Yaml& value) {
      for (const Yaml& element : value.list()) {
        add_option("rdma", "dev", element.text(), element);
      }
    };
    section.read({{"device", add_devices}});
  }

  [[nodiscard]] std::vector<region::Key> read_keys(const Yaml& files) const {
    std::vector<region::Key> keys;
    for (const Yaml& file : files.list()) {
      const std::string path = path_of(file);
      keys.push_back(file.as([&](auto& /*text*/) {
        Identity::check_name(files.key());
        return region::Key::load(path);
      }));
    }
    if (keys.empty()) {
      files.origin().refuse("{} needs a value", files.key());
    }
    return keys;
  }

  // The section counts even when it is empty, so that a slip cannot leave the daemon open.
  void read_auth(const Yaml& section) {
    if (section.is_text()) {
      if (strcasecmp(section.text().c_str(), "open") != 0) {
        section.origin().refuse("auth must be 'open', or a mapping with keys, admins or anonymous");
      }
      config_.open = true;
      return;
    }
    Auth& auth = config_.auth.emplace();
    const auto add_keys = [&](const Yaml& keys) {
      for (const Yaml& key : keys.entries()) {
        auth.keys.emplace(key.key(), read_keys(key));
      }
    };
    section.read({
        {"anonymous", [&](auto& value) { auth.anonymous = value.as(parse_flag); }},
        {"keys", add_keys},
        {"admins", [&](auto& value) { auth.admins = patterns_of(value); }},
    });
  }

  static Declaration read_region(const Yaml& section) {
    Declaration region{{}, section.origin()};
    const auto flag = [&](unsigned bit) {
      return [&, bit](const Yaml& value) { region.flags |= value.as(parse_flag) ? bit : 0; };
    };
    section.read({
        {"name", [&](auto& value) { region.name = value.as(parse_name); }},
        {"size", [&](auto& value) { region.size = value.as(parse_bytes); }},
        {"versioned", flag(ZAP_REGION_VERSIONED)},
        {"persist", flag(ZAP_REGION_PERSIST)},
        {"read", [&](auto& value) { region.rights.readers = patterns_of(value); }},
        {"write", [&](auto& value) { region.rights.writers = patterns_of(value); }},
    });
    if (region.name.empty() || region.size == 0) {
      region.origin.refuse("this region needs a {}", region.name.empty() ? "name" : "size");
    }
    if (region.name == kDefaultRegion && (region.flags & ~std::uint64_t{ZAP_REGION_PERSIST}) != 0) {
      region.origin.refuse("'default' cannot be versioned, as plain peers read and write it");
    }
    return region;
  }

  void read_regions(const Yaml& list) {
    std::map<std::string, Origin> seen;
    for (const Yaml& element : list.list()) {
      const Declaration& region = config_.regions.emplace_back(read_region(element));
      if (const auto [first, added] = seen.emplace(region.name, region.origin); !added) {
        region.origin.refuse("the region '{}' is repeated; it is first at {}", region.name,
                             first->second.text);
      }
    }
  }

  static Space read_space(const Yaml& section) {
    constexpr std::uint64_t kQuotaPerRegion = 4 * kKiB;
    Space space;
    const auto read_expiry = [&](const Yaml& value) {
      space.expire_ms = static_cast<std::uint64_t>(value.as(parse_lifetime).count());
    };
    section.read({
        {"name", [&](auto& value) { space.pattern = value.as(parse_name); }},
        {"owners", [&](auto& value) { space.owners = patterns_of(value); }},
        {"read", [&](auto& value) { space.readers = patterns_of(value); }},
        {"memory", [&](auto& value) { space.memory = value.as(parse_bytes); }},
        {"regions", [&](auto& value) { space.regions = count_of(value, kMiB); }},
        {"expire", read_expiry},
    });
    if (space.pattern.empty()) {
      section.origin().refuse("this space needs a name");
    }
    if (space.memory && !space.regions) {  // or tiny regions could use up limits.regions
      space.regions = std::max<std::uint64_t>(*space.memory / kQuotaPerRegion, 1);
    }
    return space;
  }

  void read_spaces(const Yaml& list) {
    for (const Yaml& section : list.list()) {
      Space space = read_space(section);
      if (const Space* earlier = space_of(config_.spaces, space.pattern)) {
        section.origin().refuse("no region can be in '{}', as '{}' comes first and covers it",
                                space.pattern, earlier->pattern);
      }
      config_.spaces.push_back(std::move(space));
    }
  }

  void read_publish(const Yaml& list) {
    for (const Yaml& section : list.list()) {
      Rule& rule = config_.rules.emplace_back();
      section.read({
          {"name", [&](auto& value) { rule.pattern = value.as(parse_name); }},
          {"read", [&](auto& value) { rule.rights.readers = patterns_of(value); }},
          {"write", [&](auto& value) { rule.rights.writers = patterns_of(value); }},
      });
      if (rule.pattern.empty()) {
        section.origin().refuse("this entry needs a name");
      }
    }
  }

  void read_collect(const Yaml& list) {
    for (const Yaml& section : list.list()) {
      Collection entry;
      const auto read_from = [&](const Yaml& value) {
        for (const Yaml& element : value.list()) {
          entry.from.push_back(element.as(parse_address));
        }
      };
      const auto read_key = [&](const Yaml& value) {
        entry.key_file = path_of(value);
        value.as([&](auto& /*text*/) { region::Key::load(entry.key_file); });
      };
      section.read({
          {"from", read_from},
          {"region", [&](auto& value) { entry.region = value.as(parse_name); }},
          {"as", [&](auto& value) { entry.as = value.as(parse_name); }},
          {"every", [&](auto& value) { entry.every = value.as(parse_duration); }},
          {"offset", [&](auto& value) { entry.offset = value.as(parse_offset); }},
          {"identity", [&](auto& value) { entry.identity = value.text(); }},
          {"key_file", read_key},
          {"read", [&](auto& value) { entry.readers = patterns_of(value); }},
      });
      check(entry, section.origin());
      config_.collect.push_back(entry);
    }
  }

  void check(const Collection& entry, const Origin& origin) const {
    if (entry.from.empty() || entry.region.empty()) {
      origin.refuse("this entry needs '{}'", entry.from.empty() ? "from" : "region");
    }
    const auto is_usable = [](const std::string& text) {
      return std::ranges::any_of(cli::Address(text).rails(), [](const std::string& rail) {
        return zap_get(zap_addr_transport(cli::Address(rail).handle.get()), nullptr) != nullptr;
      });
    };
    if (std::ranges::none_of(entry.from, is_usable)) {
      origin.refuse("from: {}", zap_last_error());
    }
    if (const auto stars = std::ranges::count(entry.as, '*');
        stars > 1 || (stars == 0 && entry.is_pattern())) {
      origin.refuse("'as' needs one *, to stand for each region's name at its source");
    }
    if (entry.identity.empty() != entry.key_file.empty()) {
      origin.refuse("an identity and its key_file go together");
    }
    const std::string name = entry.name_here(entry.region);
    for (const Collection& earlier : config_.collect) {
      if (!entry.is_pattern() && earlier.name_here(earlier.region) == name) {
        origin.refuse("'{}' is already collected; give this one another name with 'as'", name);
      }
    }
  }

  Config& config_;
  std::filesystem::path folder_;
};

void add_default_region(Config& config, std::uint64_t size) {
  auto found = std::ranges::find(config.regions, kDefaultRegion, &Declaration::name);
  if (found == config.regions.end()) {
    found = config.regions.insert(config.regions.begin(),
                                  Declaration{{kDefaultRegion, kMiB, 0, {}}, {}});
    if (config.auth && config.auth->anonymous) {
      found->rights.writers = {"*"};
    }
  }
  found->size = size == 0 ? found->size : size;
}

}  // namespace

Config Config::load_declarations(const Arguments& arguments) {
  Config config;
  ConfigReader(config, arguments.config_file).read_declarations(Yaml::load(arguments.config_file));
  add_default_region(config, arguments.size);
  return config;
}

Config Config::load(const Arguments& arguments) {
  Config config;
  config.limits.memory = total_memory() / 2;
  if (!arguments.config_file.empty()) {
    ConfigReader(config, arguments.config_file).read(Yaml::load(arguments.config_file));
  }
  for (const cli::Address& address : cli::parse_addresses(arguments.addresses)) {
    config.listen.push_back({address.text, {}});
  }
  if (config.listen.empty()) {
    Origin{arguments.config_file}.refuse(
        "give an address, such as -x 'sock:*:20000'{}; see zapd --help",
        arguments.config_file.empty() ? "" : ", or list some under 'listen'");
  }
  if (arguments.open && config.auth) {
    Origin{arguments.config_file}.refuse("it has an auth section, so --open cannot be used");
  }
  config.open = config.open || arguments.open;
  if (!arguments.poll.empty()) {
    config.io.poll = parse_poll(arguments.poll);
  }
  if (!arguments.log_level.empty()) {
    config.log_level = parse_level(arguments.log_level);
  }
  for (Collection& entry : config.collect) {
    for (const std::string& address : entry.from) {
      entry.whole_from.push_back(config.complete(address));
    }
  }
  add_default_region(config, arguments.size);
  return config;
}

}  // namespace libzap::daemon
