#include "daemon/cluster/answers.hpp"
#include "daemon/report/report.hpp"

namespace libzap::daemon {
namespace {

using Descriptions = std::vector<region::Description>;

std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char letter : printable(value)) {
    escaped += letter == '\\' || letter == '"' ? std::string{'\\', letter} : std::string{letter};
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

// A name that ends in _total is a counter's, and any other a gauge's.
class Exposition {
 public:
  void family(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP zapd_{0} {1}\n# TYPE zapd_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }

  void sample(const std::string& labels, auto value) {
    text_ += fmt::format("zapd_{}{{{}}} {}\n", name_, labels, value);
  }

  void single(std::string_view name, auto value, std::string_view help) {
    family(name, help);
    text_ += fmt::format("zapd_{} {}\n", name, value);
  }

  std::string take() { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

void add_regions(Exposition& out, const Catalog& catalog, const Descriptions& regions) {
  out.single("regions", catalog.usage().regions(), "Regions.");
  out.single("memory_bytes", catalog.usage().memory(), "The memory that regions count for.");
  out.single("memory_limit_bytes", catalog.usage().limits().memory, "The limit on that.");
  out.family("region_size_bytes", "A region's size.");
  for (const auto& region : regions) {
    out.sample(label("region", region.name), region.size);
  }
  out.family("region_checkpoint_timestamp_seconds", "When its last checkpoint began, or 0.");
  for (const auto& region : regions) {
    if ((region.flags & ZAP_REGION_PERSIST) != 0) {
      out.sample(label("region", region.name), static_cast<double>(region.saved_ms) / 1e3);
    }
  }
}

void add_spaces(Exposition& out, const Usage& usage) {
  out.family("space_memory_bytes", "The memory that a space's regions count for.");
  for (const Space& space : usage.spaces()) {
    out.sample(label("space", space.pattern), usage.of(space).memory);
  }
  out.family("space_memory_limit_bytes", "The quota for that.");
  for (const Space& space : usage.spaces()) {
    if (space.memory) {
      out.sample(label("space", space.pattern), *space.memory);
    }
  }
}

// `kind` is "region" or "identity".
void add_traffic(Exposition& out, const std::string& kind,
                 const std::map<std::string, zap_traffic>& all) {
  const std::string read = kind + "_read_bytes_total";
  out.family(read, "The bytes read, as far as the daemon has served them.");
  for (const auto& [name, traffic] : all) {
    out.sample(label(kind, name), traffic.read_bytes);
  }
  const std::string written = kind + "_written_bytes_total";
  out.family(written, "The same for the bytes written.");
  for (const auto& [name, traffic] : all) {
    out.sample(label(kind, name), traffic.written_bytes);
  }
}

void add_checkpoints(Exposition& out, const Report& report) {
  const Checkpointer::Counts& counts = report.checkpointer.counts();
  out.single("checkpoints_total", counts.written, "Checkpoints written.");
  out.single("checkpoint_bytes_total", counts.bytes, "The bytes that they wrote.");
  out.single("checkpoint_seconds_total", counts.seconds, "The time that they took.");
  out.single("checkpoint_failures_total", counts.failed, "Checkpoints that failed.");
  out.single("region_moves_total", report.catalog.moves(),
             "Moves of a region, to revoke a mapping.");
  out.single("store_faults", report.faults.causes().size(),
             "Checkpoints and moves that are failing now.");
}

void add_versions(Exposition& out, Descriptions regions, const Collector& collector) {
  std::erase_if(regions,
                [](const auto& region) { return (region.flags & ZAP_REGION_VERSIONED) == 0; });
  out.family("region_generation", "A versioned region's generation.");
  for (const auto& region : regions) {
    out.sample(label("region", region.name), region.version.generation);
  }
  out.family("region_age_seconds", "The time since its version was first committed.");
  for (const auto& region : regions) {
    if (region.version.generation != 0) {
      out.sample(label("region", region.name), region.age_in_seconds());
    }
  }
  std::erase_if(regions, [](const auto& region) { return region.source.empty(); });
  out.family("region_stale", "1 if a collected region may be behind its source.");
  for (const auto& region : regions) {
    out.sample(label("region", region.name), region.stale_cause.empty() ? 0 : 1);
  }
  out.family("region_source_info", "What it is collected from.");
  for (const auto& region : regions) {
    out.sample(label("region", region.name) + "," + label("source", region.source), 1);
  }
  const PullCounts& pulls = collector.counts();
  out.single("pulls_total", pulls.ended.total(), "Pulls that have ended.");
  out.single("pull_failures_total", pulls.failed, "Those that left their region stale.");
  out.single("pull_seconds_total", pulls.seconds, "The time that they took.");
  out.single("pull_bytes_total", pulls.bytes, "The bytes of values that they fetched.");
  out.single("pulls_due_total", pulls.due, "Pulls that an interval has called for.");
  out.single("pulls_on_time_total", pulls.on_time, "Those that worked before the next was due.");
}

void add_peers(Exposition& out, const Service& service, const Listeners& listeners) {
  out.family("listener_up", "Whether a listener takes peers.");
  for (std::size_t index = 0; const Listeners::Listener& listener : listeners.all()) {
    out.sample(label("listener", std::to_string(index++)) + "," +
                   label("address", listener.configured.text),
               listener.fault().empty() ? 1 : 0);
  }
  const Acceptor& acceptor = service.acceptor();
  out.single("connections", acceptor.connections(), "Connections.");
  out.single("connections_limit", acceptor.limit(), "The limit on them.");
  out.single("arrivals_total", service.meters().connections.total(), "Peers that have arrived.");
  out.single("rejections_total", acceptor.rejections(), "Connection requests that were rejected.");
  out.single("calls_total", service.meters().calls.total(), "Calls, which carry no region data.");
  out.single("denials_total", service.meters().denials.total(), "Refusals for lack of rights.");
}

void add_cluster(Exposition& out, const ClusterContext& cluster) {
  const Health health = health_of(cluster.directory);
  out.single("cluster_in_touch", cluster.membership.has_contact() ? 1 : 0,
             "1 while this member has its lease in etcd.");
  out.single("cluster_members", cluster.directory.members().size(),
             "The members that have a lease.");
  out.single("cluster_regions_short_of_replicas", health.missing_replicas.size(),
             "Regions of the cluster that have fewer replicas than they should.");
  out.single("cluster_regions_unavailable", health.unavailable.size(),
             "Regions of the cluster that lack a shard, or all their members.");
  out.family("region_missing_replicas", "How many replicas a region that is here lacks, if any.");
  for (const auto& [name, count] : health.missing_replicas) {
    if (cluster.catalog.find(name)) {
      out.sample(label("region", name), count);
    }
  }
  out.single("cluster_fetched_bytes_total", cluster.fetched_bytes,
             "The bytes of regions that it has taken from other members.");
  out.single("etcd_requests_total", cluster.etcd.requests(), "Its requests to etcd.");
}

}  // namespace

std::string Report::metrics() const {
  Exposition out;
  out.family("build_info", "The release.");
  out.sample(label("version", zap_version()), 1);
  out.single("start_time_seconds", std::chrono::system_clock::to_time_t(started),
             "When the daemon started, in Unix time.");
  Descriptions regions;
  std::map<std::string, zap_traffic> traffic;
  for (const RegionPtr& region : catalog.list()) {
    regions.push_back(catalog.describe(*region, 0));
    if (const zap_traffic served = region->backing().traffic();
        served.read_bytes + served.written_bytes != 0) {
      traffic.emplace(region->name(), served);
    }
  }
  add_traffic(out, "region", traffic);
  add_traffic(out, "identity", service.traffic());
  add_spaces(out, catalog.usage());
  add_regions(out, catalog, regions);
  add_checkpoints(out, *this);
  add_versions(out, std::move(regions), service.collector());
  add_peers(out, service, listeners);
  if (const Cluster* cluster = service.cluster()) {
    add_cluster(out, cluster->context());
  }
  out.single("reloads_total", reloads.total, "Reloads that have ended.");
  out.single("reload_failures_total", reloads.failed, "Those that failed.");
  out.single("last_reload_successful", reloads.last_failure.empty() ? 1 : 0,
             "0 if the last reload failed.");
  out.single("restarts_total", restarts.total, "Restarts in place that have ended.");
  out.single("last_restart_successful", restarts.last_failure.empty() ? 1 : 0,
             "0 if the last restart in place failed.");
  return out.take();
}

}  // namespace libzap::daemon
