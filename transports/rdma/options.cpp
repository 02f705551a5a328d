#include "transports/rdma/options.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap::rdma {

Options Options::of(zap_link_t link) {
  Options options;
  const auto add = [&](const std::string& text) {
    if (!text.empty()) {
      options.selectors.push_back(Selector::parse(text));
    }
  };
  for (std::size_t index = 0; const char* text = zap_tp_option(link, "dev", index); ++index) {
    add(text);
  }
  const char* fallback = secure_getenv("ZAP_RDMA_DEVICE");
  if (options.selectors.empty() && fallback != nullptr) {
    for (const auto text : std::views::split(std::string_view(fallback), ',')) {
      add({text.begin(), text.end()});
    }
  }
  if (std::ranges::all_of(options.selectors, [](const Selector& each) {
        return each.device.empty() && each.address.empty();
      })) {
    options.selectors.clear();
  }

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
