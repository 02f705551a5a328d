#include "daemon/config/config.hpp"

#include <algorithm>

#include "cli/address.hpp"

namespace libzap::daemon {

std::string Config::complete(const std::string& address) const {
  std::string whole;
  for (const std::string& rail : cli::Address(address).rails()) {
    whole += (whole.empty() ? "" : "+") + rail;
    for (const auto& [transport, option] : options) {
      if (rail.starts_with(transport + ":") && option_in(rail, option.first).empty()) {
        whole += fmt::format(",{}={}", option.first, option.second);
      }
    }
  }
  return whole;
}

std::string Collection::name_here(const std::string& name) const {
  const std::size_t star = as.find('*');
  return star == std::string::npos ? as : std::string(as).replace(star, 1, name);
}

const Space* space_of(const std::vector<Space>& spaces, const std::string& name) {
  const auto found = std::ranges::find_if(
      spaces, [&](const Space& space) { return matches_name(space.pattern, name); });
  return found == spaces.end() ? nullptr : &*found;
}

std::string option_in(const std::string& address, const std::string& name) {
  const std::string lead = "," + name + "=";
  for (std::size_t at = address.find(lead); at != std::string::npos; at = address.find(lead, at)) {
    at += lead.size();
    if (std::string value = address.substr(at, address.find(',', at) - at); !value.empty()) {
      return value;
    }
  }
  return "";
}

}  // namespace libzap::daemon
