#include "cli/rails.hpp"

#include <cmath>

#include "support/failure.hpp"

namespace libzap::cli {

Json describe_rails(const std::vector<RailInfo>& rails) {
  const auto moved = [](const RailInfo& rail) {
    return static_cast<double>(rail.traffic.read_bytes + rail.traffic.written_bytes);
  };
  double total = 0;
  for (const RailInfo& rail : rails) {
    total += moved(rail);
  }
  Json all = Json::array();
  for (const RailInfo& rail : rails) {
    all.push_back({{"rail", rail.address},
                   {"lead", rail.is_lead},
                   {"share", total == 0 ? 0 : std::round(moved(rail) / total * 1000) / 1000},
                   {"read_bytes", rail.traffic.read_bytes},
                   {"written_bytes", rail.traffic.written_bytes},
                   {"cause", rail.cause.empty() ? Json() : Json(rail.cause)}});
  }
  return all;
}

std::string format_rail(const Json& rail) {
  const Json& cause = rail["cause"];
  return printable(fmt::format(
      "the {}rail {} has carried {:.0f}% of the striped bytes{}", rail["lead"] ? "lead " : "",
      rail["rail"].get<std::string>(), 100 * rail["share"].get<double>(),
      cause.is_null() ? "" : ", and is left out: " + cause.get<std::string>()));
}

}  // namespace libzap::cli
