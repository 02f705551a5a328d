// What a member tells clients and operators about its cluster.
#pragma once

#include "daemon/cluster/context.hpp"

namespace libzap::daemon {

// Throws Failure if there is no such region, and with ZAP_ERR_ROUTE if this member cannot tell.
Task<region::Location> locate(ClusterContext& context, region::LocateRequest request);

// Returns a page of the regions after that name to which `access_to` gives any access.
using AccessTo = std::function<unsigned(const Placement&)>;
Task<std::vector<region::Description>> list_recorded(ClusterContext& context, std::string after,
                                                     const AccessTo& access_to);

// Fills in how the region is spread over the members.
void describe_spread(const Placement& placement, region::Description& description);

// As JSON, with those that are away and still have regions.
std::string describe_members(const ClusterContext& context);

// Throws Failure if a persistent region that passes the test has no member to sync it.
void check_syncable(const Directory& directory, const std::function<bool(const Placement&)>& test);

// The state of all regions of the cluster. One that is unavailable counts only as that.
struct Health {
  std::map<std::string, std::uint64_t> missing_replicas;  // by region
  std::vector<std::string> unavailable;
};
Health health_of(const Directory& directory);

std::vector<std::string> faults_of(const ClusterContext& context);

}  // namespace libzap::daemon
