#include "daemon/cluster/records.hpp"

#include <zap/region.h>

#include <nlohmann/json.hpp>

#include "daemon/store/backing/kinds.hpp"

namespace libzap::daemon {

using Json = nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(MemberRecord::State, {{MemberRecord::State::kUp, "up"},
                                                   {MemberRecord::State::kDraining, "draining"},
                                                   {MemberRecord::State::kLeaving, "leaving"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Holder, member, run)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recovery, holder, generation, time_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tenure, member, registration, lease_ms)

MemberRecord MemberRecord::parse(const std::string& name, const std::string& text) {
  const Json all = Json::parse(text);
  return {{name, {all.at("kernel"), all.at("network")}, all.at("addresses")},
          all.at("run"),
          all.at("memory_limit"),
          all.at("rights"),
          all.at("state")};
}

std::string MemberRecord::text() const {
  return Json{{"kernel", member.host.kernel},
              {"network", member.host.network},
              {"addresses", member.addresses},
              {"run", run},
              {"memory_limit", memory_limit},
              {"rights", rights},
              {"state", state}}
      .dump();
}

Placement Placement::parse(const std::string& name, const std::string& text) {
  const Json all = Json::parse(text);
  Placement placement{{name,
                       all.at("size"),
                       all.at("flags"),
                       {all.at("readers"), all.at("writers")},
                       all.at("expire_ms"),
                       all.at("replicas"),
                       all.at("shards")},
                      all.at("id"),
                      all.at("owner"),
                      all.at("epoch"),
                      all.at("holders"),
                      all.at("others"),
                      all.at("tenure"),
                      all.at("declared"),
                      all.at("configured"),
                      all.at("entry"),
                      all.at("vetted"),
                      all.at("recoveries")};
  initial_charge(placement.spec);  // which refuses an unknown kind
  return placement;
}

std::string Placement::text() const {
  return Json{{"size", spec.size},
              {"flags", spec.flags},
              {"readers", spec.rights.readers},
              {"writers", spec.rights.writers},
              {"expire_ms", spec.expire_ms},
              {"replicas", spec.replicas},
              {"shards", spec.shards},
              {"id", id},
              {"owner", owner},
              {"epoch", epoch},
              {"holders", holders},
              {"others", others},
              {"tenure", tenure},
              {"declared", is_declared},
              {"configured", has_configured_rights},
              {"entry", entry},
              {"vetted", vetted},
              {"recoveries", recoveries}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool Placement::persists() const { return (spec.flags & ZAP_REGION_PERSIST) != 0; }

std::optional<std::size_t> Placement::index_of(const std::string& member) const {
  const auto found = std::ranges::find(holders, member, &Holder::member);
  return found == holders.end() ? std::nullopt
                                : std::optional(static_cast<std::size_t>(found - holders.begin()));
}

bool Placement::has_other(const std::string& member) const {
  return std::ranges::count(others, member) > 0;
}

region::Spec Placement::spec_of(std::size_t index) const {
  region::Spec own = spec;
  own.size = is_sharded() ? region::size_of_shard(spec.size, spec.shards, index) : spec.size;
  return own;
}

std::uint64_t Placement::charge_of(std::size_t index) const {
  return initial_charge(spec_of(index));
}

// A removal writes a key for each of them, and a transaction of etcd has at most 128 changes.
void Placement::add_other(const std::string& member) {
  constexpr std::size_t kMost = 63;
  std::erase(others, member);
  if (others.size() >= kMost) {
    others.erase(others.begin());
  }
  others.push_back(member);
}

void Placement::set_holders(std::vector<Holder> next) {
  const std::vector<Holder> before = std::exchange(holders, std::move(next));
  std::erase_if(others, [this](const std::string& member) { return index_of(member).has_value(); });
  for (const Holder& holder : before) {
    if (!index_of(holder.member)) {
      add_other(holder.member);
    }
  }
  recoveries.clear();
  ++epoch;
}

void Placement::drop(const std::string& member) {
  std::vector<Holder> next = holders;
  std::erase_if(next, [&](const Holder& holder) { return holder.member == member; });
  set_holders(std::move(next));
}

}  // namespace libzap::daemon
