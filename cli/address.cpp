#include "cli/address.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "cli/program.hpp"

namespace libzap::cli {

Address::Address(std::string written) : text(std::move(written)) {
  zap_addr_t parsed = nullptr;
  check(zap_addr_parse(&parsed, text.c_str()));
  handle.reset(parsed);
}

EndpointHandle Address::new_endpoint(zap_cb_fn_t callback, void* context, zap_group_t group) const {
  zap_t transport = zap_get(zap_addr_transport(handle.get()), nullptr);
  if (transport == nullptr) {
    check(errno == ENOENT ? ZAP_ERR_PARAMETER : ZAP_ERR_TRANSPORT);
  }
  zap_ep_t ep = nullptr;
  check(zap_group_new_ep(&ep, group, transport, callback));
  zap_set_ucontext(ep, context);
  return EndpointHandle(ep);
}

bool Address::can(zap_capability capability) const {
  zap_t transport = zap_get(zap_addr_transport(handle.get()), nullptr);
  return transport != nullptr &&
         (zap_capabilities(transport) & static_cast<unsigned>(capability)) != 0;
}

std::vector<std::string> Address::rails() const {
  std::vector<std::string> all;
  while (const char* rail = zap_addr_rail(handle.get(), all.size())) {
    all.emplace_back(rail);
  }
  return all;
}

void reject(zap_ep_t ep, std::string_view reason) noexcept {
  std::array<char, 140> start{};
  const std::size_t length = std::min(reason.size(), start.size());
  std::copy_n(reason.begin(), length, start.begin());
  zap_reject(ep, start.data(), length);
}

std::vector<Address> parse_addresses(const std::vector<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

}  // namespace libzap::cli
