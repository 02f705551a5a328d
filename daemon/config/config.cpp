#include "daemon/config/config.hpp"

#include <fnmatch.h>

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

bool matches_name(std::string_view pattern, const std::string& name) {
  std::string only_stars;
  for (const char each : pattern) {
    only_stars += each == '?' || each == '[' || each == '\\' ? "\\" : "";
    only_stars += each;
  }
  return fnmatch(only_stars.c_str(), name.c_str(), 0) == 0;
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
