#include "daemon/cluster/context.hpp"

namespace libzap::daemon {

CopyPtr ClusterContext::copy_of(const RegionPtr& region) {
  if (const auto found = copies.find(region.get()); found != copies.end()) {
    return found->second;
  }
  auto copy = std::make_shared<Copy>(region);
  if (catalog.find(region->name()) == region) {  // otherwise nothing would forget it
    copies.emplace(region.get(), copy);
  }
  return copy;
}

const Copy* ClusterContext::find_copy(const Region& region) const {
  const auto found = copies.find(&region);
  return found == copies.end() ? nullptr : found->second.get();
}

const Placement* ClusterContext::record_of(const Region& region) const {
  const Placement* placement = directory.find(region.name());
  return placement != nullptr && placement->id == region.id() ? placement : nullptr;
}

std::optional<std::size_t> ClusterContext::own_index(const Placement& placement) const {
  const std::optional<std::size_t> index = placement.index_of(self.member);
  return index && placement.holders[*index] == self ? index : std::nullopt;
}

Tenure ClusterContext::own_tenure() const {
  return {self.member, membership.registration(),
          static_cast<std::uint64_t>(config.read_lease().count())};
}

void ClusterContext::require_contact() const {
  if (!membership.has_contact()) {
    throw Failure(ZAP_ERR_ROUTE, "{}", membership.fault());
  }
}

Task<> ClusterContext::refresh(std::string name) const {
  require_contact();
  const Outcome failure = co_await outcome_of(directory.catch_up(name));
  if (failure) {
    throw Failure(ZAP_ERR_ROUTE, "the member '{}' is out of touch with its cluster: {}",
                  self.member, failure->what());
  }
}

// Another host comes first, then a member that may still have most of the blocks, and then the one
// that would be the least full.
std::vector<Holder> ClusterContext::candidates(const Placement& placement, std::size_t index,
                                               const std::vector<Holder>& chosen) const {
  std::set<std::string> hosts;
  for (const Holder& holder : chosen) {
    const MemberRecord* record = directory.member(holder.member);
    if (record != nullptr && record->state == MemberRecord::State::kUp) {
      hosts.insert(record->member.host.kernel);
    }
  }
  const std::uint64_t charge = placement.charge_of(index);
  std::map<std::tuple<bool, bool, double, std::string>, Holder> ranked;
  for (const auto& [name, record] : directory.members()) {
    const std::uint64_t used = std::min(directory.load_of(name).memory, record.memory_limit);
    if (record.state == MemberRecord::State::kUp && charge <= record.memory_limit - used &&
        std::ranges::count(chosen, name, &Holder::member) == 0) {
      const double fullness =
          static_cast<double>(used + charge) / static_cast<double>(record.memory_limit);
      ranked[{hosts.contains(record.member.host.kernel), !placement.has_other(name), fullness,
              name}] = {name, record.run};
    }
  }
  std::vector<Holder> best;
  best.reserve(ranked.size());
  for (auto& [rank, holder] : ranked) {
    best.push_back(std::move(holder));
  }
  return best;
}

}  // namespace libzap::daemon
