#include "daemon/config/config.hpp"

namespace libzap::daemon {

std::string Config::complete(const std::string& address) const {
  std::string whole = address;
  for (const auto& [transport, option] : options) {
    if (address.starts_with(transport + ":") && option_in(address, option.first).empty()) {
      whole += fmt::format(",{}={}", option.first, option.second);
    }
  }
  return whole;
}

std::string Collection::name_here(const std::string& name) const {
  const std::size_t star = as.find('*');
  return star == std::string::npos ? as : std::string(as).replace(star, 1, name);
}

bool matches_name(std::string_view pattern, std::string_view name) {
  const std::size_t first = pattern.find('*');
  if (first == std::string_view::npos) {
    return pattern == name;
  }
  const std::string_view ending = pattern.substr(pattern.rfind('*') + 1);
  if (name.size() < first + ending.size() || !name.starts_with(pattern.substr(0, first)) ||
      !name.ends_with(ending)) {
    return false;
  }
  name = name.substr(first, name.size() - first - ending.size());
  pattern = pattern.substr(first + 1, pattern.size() - first - 1 - ending.size());
  while (!pattern.empty()) {
    const std::string_view part = pattern.substr(0, pattern.find('*'));
    const std::size_t at = name.find(part);
    if (at == std::string_view::npos) {
      return false;
    }
    name.remove_prefix(at + part.size());
    pattern.remove_prefix(part.size() + 1);
  }
  return true;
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
