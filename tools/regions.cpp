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

// `clock_ms` is as in RegionInfo.
Json to_fields(const RegionVersion& version, std::uint64_t clock_ms) {
  const region::Version own{.time_ms = version.time_ms};
  return {{"generation", version.generation},
          {"length", version.length},
          {"age_s", version.generation == 0 ? Json() : Json(own.age_in_seconds(clock_ms))},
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
  if (!in_full) {
    return fields;
  }
  fields.update({{"members", info.members}, {"replicas", info.replicas}, {"shards", info.shards}});
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  fields["huge_pages"] = info.huge_bytes > 0;
  if (versioned) {
    fields.update(to_fields(info.version, info.clock_ms));
    fields.update({{"source", or_null(info.source)}, {"cause", or_null(info.stale_cause)}});
  }
  const double expire_s = std::chrono::duration<double>(info.expire).count();
  fields.update({{"expire_s", info.expire.count() == 0 ? Json() : Json(expire_s)},
                 {"owner", or_null(info.owner)},
                 {"readers", info.readers},
                 {"writers", info.writers},
                 {"read_bytes", info.traffic.read_bytes},
                 {"written_bytes", info.traffic.written_bytes},
                 {"clients", Json::array()}});
  for (const RegionUse& use : info.clients) {
    fields["clients"].push_back({{"identity", use.identity},
                                 {"address", use.address},
                                 {"handles", use.handles},
                                 {"holds", use.holds},
                                 {"drafts", use.drafts}});
  }
  return fields;
}

void print_version(const RegionClient& client, const Arguments& args,
                   const RegionVersion& version) {
  if (args.json) {
    Json fields{{"region", args.region}};
    fields.update(to_fields(version, client.stat(args.region).clock_ms));
    print_json(fields);
  } else {
    cli::print_result(
        fmt::format("generation {}: {} bytes{}", version.generation, version.length,
                    (version.flags & ZAP_REGION_VERSION_STALE) != 0 ? ", stale" : ""));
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

void show_as_sizes(Json& object) {
  for (const char* key : {"memory", "memory_limit"}) {
    object[key] = object[key].is_null() ? Json() : Json(format_size(object[key]));
  }
}

}  // namespace

void list_regions(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  Json rows = Json::array();
  const std::vector<RegionInfo> regions = client.list();
  const bool in_cluster =
      std::ranges::any_of(regions, [](const RegionInfo& info) { return !info.members.empty(); });
  for (const RegionInfo& info : regions) {
    if (args.names_only) {
      cli::print_result(info.name);
      continue;
    }
    rows.push_back(to_fields(info, args.json));
    if (!args.json) {
      rows.back()["size"] = format_size(info.size);
    }
    if (in_cluster) {
      rows.back()["members"] = info.members;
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
  if (!args.json) {
    show_as_sizes(status);
    for (Json& space : status["spaces"]) {
      show_as_sizes(space);
    }
  }
  print_object(args, status);
}

void list_members(const Arguments& args) {
  Json members = Json::parse(cli::connect_to_daemon(args.daemon).members());
  if (args.json) {
    print_json(members);
  } else if (!members.empty()) {
    std::ranges::for_each(members, show_as_sizes);
    print_table(members);
  }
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
    print_version(client, args, version);
  }
}

void pull_region(const Arguments& args) {
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  print_version(client, args, open_versioned(client, args).pull());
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
