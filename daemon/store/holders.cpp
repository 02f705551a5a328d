#include "daemon/store/holders.hpp"

#include <algorithm>

#include "support/units.hpp"

namespace libzap::daemon {
namespace {

constexpr std::size_t kMostNamed = 3;

std::string sentence(const char* opening, const std::vector<std::string>& names) {
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), kMostNamed); ++index) {
    text += (index == 0 ? opening : ", ") + names[index];
  }
  return names.size() > kMostNamed ? fmt::format("{} and {} more", text, names.size() - kMostNamed)
                                   : text;
}

}  // namespace

std::string Holders::name(const Usage& usage, const Space* space,
                          const std::function<std::vector<RegionPtr>()>& list) {
  const std::tuple question(space == nullptr ? "" : space->pattern, usage.memory(),
                            usage.regions());
  if (question == last_question_) {
    return last_answer_;
  }
  std::map<std::string, Usage::Amount> by_owner;
  for (const RegionPtr& region : list()) {
    if (space == nullptr || space == space_of(usage.spaces(), region->name())) {
      const bool is_the_daemons = region->is_declared() || region->owner().empty();
      Usage::Amount& amount = by_owner[is_the_daemons ? "the configuration" : region->owner()];
      amount = {amount.memory + region->backing().charge(), amount.regions + 1};
    }
  }
  std::vector<std::pair<std::string, Usage::Amount>> owners(by_owner.begin(), by_owner.end());
  std::ranges::sort(owners, {}, [](const auto& each) {
    return std::pair(UINT64_MAX - each.second.memory, std::string_view(each.first));
  });
  std::vector<std::string> names;
  names.reserve(owners.size());
  for (const auto& [owner, amount] : owners) {
    names.push_back(fmt::format("{} ({} in {} region{})", owner, format_size(amount.memory),
                                amount.regions, amount.regions == 1 ? "" : "s"));
  }
  last_answer_ = sentence(". It is held by ", names);
  last_question_ = question;
  return last_answer_;
}

std::string name_readers(const Region& region) {
  std::vector<std::string> names;
  for (const region::Use& use : region.clients()) {
    if (use.holds > 0) {
      names.push_back(fmt::format("{} at {} ({})", use.identity, use.address, use.holds));
    }
  }
  return sentence(". Its versions are held by ", names);
}

}  // namespace libzap::daemon
