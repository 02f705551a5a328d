#include "daemon/store/backing/usage.hpp"

#include "support/units.hpp"

namespace libzap::daemon {
namespace {

bool would_pass(std::uint64_t limit, std::uint64_t used, std::uint64_t from, std::uint64_t to) {
  return to > from && to - from > limit - std::min(used, limit);
}

}  // namespace

void Usage::set_spaces(const std::vector<Space>& spaces) {
  std::vector<Space> copy = spaces;
  by_space_ = std::vector<Amount>(spaces.size());
  spaces_ = std::move(copy);
  total_ = {};
}

std::string Usage::holders_of(const Space* space) const {
  return name_holders_ ? name_holders_(space) : "";
}

void Usage::check_memory(const std::string& name, std::uint64_t from, std::uint64_t to) const {
  if (would_pass(limits_.memory, total_.memory, from, to)) {
    throw Failure(ZAP_ERR_RESOURCE,
                  "the {} of '{}' would pass the memory limit of {}, of which {} is in use; see "
                  "limits.memory{}",
                  format_size(to), name, format_size(limits_.memory), format_size(total_.memory),
                  holders_of(nullptr));
  }
}

void Usage::check_quota(const std::string& name, const Amount& from, const Amount& to) const {
  const Space* space = space_of(spaces_, name);
  if (space == nullptr) {
    return;
  }
  const Amount& used = of(*space);
  if (space->memory && would_pass(*space->memory, used.memory, from.memory, to.memory)) {
    throw Failure(ZAP_ERR_RESOURCE,
                  "the {} of '{}' would pass the quota of {} for '{}', of which {} is in use{}",
                  format_size(to.memory), name, format_size(*space->memory), space->pattern,
                  format_size(used.memory), holders_of(space));
  }
  if (space->regions && would_pass(*space->regions, used.regions, from.regions, to.regions)) {
    throw Failure(ZAP_ERR_RESOURCE, "'{}' would pass the quota of {} regions for '{}'", name,
                  *space->regions, space->pattern);
  }
}

void Usage::replace(const std::string& name, const Amount& from, const Amount& to) {
  const auto apply = [&](Amount& amount) {
    amount = {amount.memory - from.memory + to.memory, amount.regions - from.regions + to.regions};
  };
  if (const Space* space = space_of(spaces_, name)) {
    apply(by_space_[index_of(*space)]);
  }
  apply(total_);
}

void Usage::count(const std::string& name, std::uint64_t charge) { replace(name, {}, {charge, 1}); }

void Usage::remove(const std::string& name, std::uint64_t charge) {
  replace(name, {charge, 1}, {});
}

void Usage::add(const std::string& name, std::uint64_t charge, Quota quota) {
  if (quota == Quota::kEnforced) {
    check_quota(name, {}, {charge, 1});
  }
  if (total_.regions >= limits_.regions) {
    throw Failure(ZAP_ERR_RESOURCE, "'{}' would pass the limit of {} regions; see limits.regions",
                  name, limits_.regions);
  }
  check_memory(name, 0, charge);
  count(name, charge);
}

void Usage::change(const std::string& name, std::uint64_t from, std::uint64_t to) {
  if (from != to) {
    check_quota(name, {from}, {to});
    check_memory(name, from, to);
    replace(name, {from}, {to});
  }
}

void Usage::rename(const std::string& name, const std::string& new_name, std::uint64_t charge,
                   Quota quota) {
  if (quota == Quota::kEnforced && space_of(spaces_, name) != space_of(spaces_, new_name)) {
    check_quota(new_name, {}, {charge, 1});
  }
  remove(name, charge);
  count(new_name, charge);
}

}  // namespace libzap::daemon
