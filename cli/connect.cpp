#include "cli/connect.hpp"

#include <algorithm>

#include "cli/program.hpp"

namespace libzap::cli {

RegionClient connect_to_daemon(const ConnectOptions& options, OnNotice on_notice, void* context) {
  std::vector<const char*> addresses(options.addresses.size());
  std::ranges::transform(options.addresses, addresses.begin(),
                         [](const std::string& text) { return text.c_str(); });
  zap_client_options c_options{};
  c_options.size = sizeof c_options;
  c_options.identity = options.identity.empty() ? nullptr : options.identity.c_str();
  c_options.key_file = options.key_file.empty() ? nullptr : options.key_file.c_str();
  c_options.on_notice = on_notice;
  c_options.context = context;
  zap_client_t client = nullptr;
  check(zap_client_connect(&client, addresses.data(), addresses.size(), &c_options));
  return RegionClient(client);
}

RegionClient connect_to_daemon(const ConnectOptions& options) {
  const OnNotice warn = [](const char* text, void* /*context*/) { say("Warning", text); };
  return connect_to_daemon(options, warn, nullptr);
}

}  // namespace libzap::cli
