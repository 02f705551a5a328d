#pragma once

#include <algorithm>
#include <zap/zap.hpp>

#include "cli/program.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

using OnNotice = decltype(zap_client_options::on_notice);

inline RegionClient connect(const Request& request, OnNotice on_notice, void* context) {
  std::vector<const char*> addresses(request.addresses.size());
  std::ranges::transform(request.addresses, addresses.begin(),
                         [](const std::string& text) { return text.c_str(); });
  zap_client_options options{};
  options.size = sizeof options;
  options.identity = request.identity.empty() ? nullptr : request.identity.c_str();
  options.key_file = request.key_file.empty() ? nullptr : request.key_file.c_str();
  options.on_notice = on_notice;
  options.context = context;
  zap_client_t client = nullptr;
  cli::check(zap_client_connect(&client, addresses.data(), addresses.size(), &options));
  return RegionClient(client);
}

// Runs `use(client)`, with the client's notices as warnings.
template <typename Use>
void with_client(const Request& request, const Use& use) {
  const OnNotice warn = [](const char* text, void* /*context*/) { cli::say("Warning", text); };
  use(connect(request, warn, nullptr));
}

}  // namespace libzap::tools
