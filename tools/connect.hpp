#pragma once

#include <algorithm>
#include <zap/zap.hpp>

#include "cli/program.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

// Runs `use(client)`, and turns the library's errors into the program's.
template <typename Use>
void with_client(const Request& request, const Use& use) {
  std::vector<const char*> addresses(request.addresses.size());
  std::ranges::transform(request.addresses, addresses.begin(),
                         [](const std::string& text) { return text.c_str(); });
  zap_client_options options{};
  options.size = sizeof options;
  options.identity = request.identity.empty() ? nullptr : request.identity.c_str();
  options.key_file = request.key_file.empty() ? nullptr : request.key_file.c_str();
  options.on_notice = [](const char* text, void* /*context*/) { cli::say("Warning", text); };
  zap_client_t client = nullptr;
  cli::check(zap_client_connect(&client, addresses.data(), addresses.size(), &options));
  try {
    use(RegionClient(client));
  } catch (const Error& error) {
    throw Failure(error.status(), "{}", error.what());
  }
}

}  // namespace libzap::tools
