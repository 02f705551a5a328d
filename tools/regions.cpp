// The commands that ask one thing of the daemon.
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

Json facts_of(const RegionVersion& version) {
  const region::Version own{.time_ms = version.time_ms};
  return {{"generation", version.generation},
          {"length", version.length},
          {"age_s", version.generation == 0 ? Json() : Json(own.age_in_seconds())},
          {"stale", (version.flags & ZAP_REGION_VERSION_STALE) != 0}};
}

Json facts_of(const RegionInfo& info, bool in_full = true) {
  const bool versioned = (info.flags & ZAP_REGION_VERSIONED) != 0;
  Json facts{{"name", info.name},
             {"size", info.size},
             {"versioned", versioned},
             {"persist", (info.flags & ZAP_REGION_PERSIST) != 0},
             {"access", info.access == Access::kReadWrite ? "write" : "read"},
             {"checkpoint", info.checkpoint ? Json(in_utc(*info.checkpoint)) : Json()}};
  if (versioned && in_full) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    facts.update(facts_of(info.version));
    facts.update({{"source", or_null(info.source)}, {"cause", or_null(info.stale_cause)}});
  }
  return facts;
}

void print_version(const Request& request, const RegionVersion& version) {
  Json facts{{"region", request.region}};
  facts.update(facts_of(version));
  if (request.json) {
    print_json(facts);
  } else {
    cli::print_result(fmt::format("generation {}: {} bytes{}", version.generation, version.length,
                                  facts["stale"] ? ", stale" : ""));
  }
}

void print_object(const Request& request, const Json& object) {
  if (request.json) {
    print_json(object);
  } else {
    print_fields(object);
  }
}

Region open_versioned(const RegionClient& client, const Request& request) {
  Region region = client.open(request.region, Access::kRead);
  if ((region.flags() & ZAP_REGION_VERSIONED) == 0) {
    throw cli::Fatal(cli::Exit::kFailed, "'{}' is not versioned", request.region);
  }
  return region;
}

// A command that has no result for people still has one for programs.
void confirm(const Request& request, const char* deed) {
  if (request.json) {
    print_json({{"region", request.region}, {deed, true}});
  }
}

}  // namespace

void list_regions(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  Json rows = Json::array();
  for (const RegionInfo& info : client.list()) {
    if (request.names_only) {
      cli::print_result(info.name);
      continue;
    }
    rows.push_back(facts_of(info, request.json));
    if (!request.json) {
      rows.back()["size"] = format_size(info.size);
    }
  }
  if (request.json) {
    print_json(rows);
  } else if (!rows.empty()) {
    print_table(rows);
  }
}

void stat_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  print_object(request, facts_of(client.stat(request.region)));
}

void show_status(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  Json status = Json::parse(client.status());
  for (const char* key : {"memory", "memory_limit"}) {
    status[key] = request.json ? status[key] : Json(format_size(status[key]));
  }
  print_object(request, status);
}

void create_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  client.create(request.region, request.size,
                {request.persist, request.readers, request.writers, request.versioned});
  confirm(request, "created");
}

void remove_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  client.remove(request.region);
  confirm(request, "removed");
}

void sync_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  client.open(request.region).sync();
  confirm(request, "synced");
}

void watch_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  const Region region = open_versioned(client, request);
  RegionVersion version{};
  for (std::uint64_t count = 0; count < request.count; ++count) {
    try {
      version = region.watch(version.generation);
    } catch (const Error& error) {
      if (error.status() != ZAP_ERR_FLUSH) {
        throw;
      }
      cli::say("Warning", error.what());
      version = region.watch(0);
    }
    print_version(request, version);
  }
}

void pull_region(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  print_version(request, open_versioned(client, request).pull());
}

void change_word(const Request& request) {
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  Region region = client.open(request.region);
  const auto& operands = request.operands;
  const bool swaps = operands.size() == 2;
  const std::uint64_t previous = swaps
                                     ? region.compare_swap(request.offset, operands[0], operands[1])
                                     : region.fetch_add(request.offset, operands[0]);
  Json result{{"region", request.region}, {"offset", request.offset}, {"previous", previous}};
  if (swaps) {
    result["swapped"] = previous == operands[0];
  }
  print_json(request.json ? result : result["previous"]);
}

}  // namespace libzap::tools
