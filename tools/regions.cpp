// These commands need no file, and only ask something of the daemon.
#include "tools/regions.hpp"

#include <array>
#include <ctime>
#include <zap/cxx/region.hpp>

#include "cli/connect.hpp"
#include "cli/program.hpp"
#include "protocol/version.hpp"
#include "support/units.hpp"
#include "tools/output.hpp"

namespace libzap::tools {
namespace {

std::string in_utc(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

Json to_fields(const RegionVersion& version) {
  const region::Version own{.time_ms = version.time_ms};
  return {{"generation", version.generation},
          {"length", version.length},
          {"age_s", version.generation == 0 ? Json() : Json(own.age_in_seconds())},
          {"stale", (version.flags & ZAP_REGION_VERSION_STALE) != 0}};
}

Json to_fields(const RegionInfo& info, bool in_full = true) {
  const bool versioned = (info.flags & ZAP_REGION_VERSIONED) != 0;
  Json fields{{"name", info.name},
              {"size", info.size},
              {"versioned", versioned},
              {"persist", (info.flags & ZAP_REGION_PERSIST) != 0},
              {"access", info.access == Access::kReadWrite ? "write" : "read"},
              {"checkpoint", info.checkpoint ? Json(in_utc(*info.checkpoint)) : Json()}};
  if (in_full) {
    fields["huge_pages"] = info.huge_bytes > 0;
  }
  if (versioned && in_full) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    fields.update(to_fields(info.version));
    fields.update({{"source", or_null(info.source)}, {"cause", or_null(info.stale_cause)}});
  }
  return fields;
}

void print_version(const Arguments& args, const RegionVersion& version) {
  Json fields{{"region", args.region}};
  fields.update(to_fields(version));
  if (args.json) {
    print_json(fields);
  } else {
    cli::print_result(fmt::format("generation {}: {} bytes{}", version.generation, version.length,
                                  fields["stale"] ? ", stale" : ""));
  }
}

void print_object(const Arguments& args, const Json& object) {
  if (args.json) {
    print_json(object);
  } else {
    print_fields(object);
  }
}

Region open_versioned(const RegionClient& client, const Arguments& args) {
  Region region = client.open(args.region, Access::kRead);
  if ((region.flags() & ZAP_REGION_VERSIONED) == 0) {
    throw cli::Fatal(cli::Exit::kFailed, "'{}' is not versioned", args.region);
  }
  return region;
}

// Prints the result of a command that is silent without --json.
void confirm(const Arguments& args, const char* action) {
  if (args.json) {
    print_json({{"region", args.region}, {action, true}});
  }
}

}  // namespace

void list_regions(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  Json rows = Json::array();
  for (const RegionInfo& info : client.list()) {
    if (args.names_only) {
      cli::print_result(info.name);
      continue;
    }
    rows.push_back(to_fields(info, args.json));
    if (!args.json) {
      rows.back()["size"] = format_size(info.size);
    }
  }
  if (args.json) {
    print_json(rows);
  } else if (!rows.empty()) {
    print_table(rows);
  }
}

void stat_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  print_object(args, to_fields(client.stat(args.region)));
}

void show_status(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  Json status = Json::parse(client.status());
  for (const char* key : {"memory", "memory_limit"}) {
    status[key] = args.json ? status[key] : Json(format_size(status[key]));
  }
  print_object(args, status);
}

void create_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  client.create(args.region, args.size, {args.persist, args.readers, args.writers, args.versioned});
  confirm(args, "created");
}

void remove_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  client.remove(args.region);
  confirm(args, "removed");
}

void sync_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  client.open(args.region).sync();
  confirm(args, "synced");
}

void watch_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  const Region region = open_versioned(client, args);
  RegionVersion version{};
  for (std::uint64_t count = 0; count < args.count; ++count) {
    try {
      version = region.watch(version.generation);
    } catch (const Error& error) {
      if (error.status() != ZAP_ERR_FLUSH) {
        throw;
      }
      cli::say("Warning", error.what());
      version = region.watch(0);
    }
    print_version(args, version);
  }
}

void pull_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  print_version(args, open_versioned(client, args).pull());
}

void change_word(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  Region region = client.open(args.region);
  const auto& operands = args.operands;
  const bool swaps = operands.size() == 2;
  const std::uint64_t previous = swaps ? region.compare_swap(args.offset, operands[0], operands[1])
                                       : region.fetch_add(args.offset, operands[0]);
  Json result{{"region", args.region}, {"offset", args.offset}, {"previous", previous}};
  if (swaps) {
    result["swapped"] = previous == operands[0];
  }
  print_json(args.json ? result : result["previous"]);
}

}  // namespace libzap::tools
