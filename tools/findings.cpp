#include "tools/findings.hpp"

#include <zap/ext.h>

#include "cli/program.hpp"
#include "support/units.hpp"

namespace libzap::tools {

Json inspect(const char* transport) {
  const auto add = [](const char* kind, const char* const* fields, void* findings) {
    Json finding = Json::object();
    for (; *fields != nullptr; fields += 2) {
      const std::string value = fields[1];
      Json& field = finding[fields[0]];
      if (const auto number = parse_number(value)) {
        field = *number;
      } else if (!value.empty()) {
        field = value;
      }
    }
    (*static_cast<Json*>(findings))[std::string(kind) + "s"].push_back(std::move(finding));
  };
  Json findings{{"plugins", Json::array()},
                {"providers", Json::array()},
                {"ports", Json::array()},
                {"gids", Json::array()},
                {"faults", Json::array()}};
  cli::check(zap_inspect(transport, add, &findings));
  return findings;
}

}  // namespace libzap::tools
