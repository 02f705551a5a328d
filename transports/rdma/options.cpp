#include "transports/rdma/options.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap::rdma {

namespace {

std::vector<Selector> parse_all(const std::vector<std::string>& texts) {
  std::vector<Selector> selectors;
  std::ranges::transform(texts, std::back_inserter(selectors), Selector::parse);
  const bool all = std::ranges::all_of(
      selectors, [](const Selector& each) { return each.device.empty() && each.address.empty(); });
  return all ? std::vector<Selector>() : selectors;
}

}  // namespace

std::vector<Selector> selectors_from_environment() {
  const char* value = secure_getenv("ZAP_RDMA_DEVICE");
  std::vector<std::string> texts;
  for (const auto text : std::views::split(std::string_view(value == nullptr ? "" : value), ',')) {
    texts.emplace_back(text.begin(), text.end());
  }
  std::erase(texts, "");
  return parse_all(texts);
}

Options Options::of(zap_link_t link) {
  Options options;
  std::vector<std::string> texts;
  while (const char* text = zap_tp_option(link, "dev", texts.size())) {
    texts.emplace_back(text);
  }
  std::erase(texts, "");
  options.selectors = texts.empty() ? selectors_from_environment() : parse_all(texts);

  if (const char* text = zap_tp_option(link, "tos", 0)) {
    const auto tos = parse_number(text);
    if (!tos || *tos > UINT8_MAX || zap_tp_option(link, "tos", 1) != nullptr) {
      throw Failure(ZAP_ERR_PARAMETER, "'tos={}' must be given once, from 0 to 255", text);
    }
    options.tos = static_cast<std::uint8_t>(*tos);
  }
  return options;
}

}  // namespace libzap::rdma
