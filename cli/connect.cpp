#include "cli/connect.hpp"

#include <algorithm>

#include "cli/program.hpp"

namespace libzap::cli {

RegionClient connect_to_daemon(const ConnectOptions& options, Notices notices, OnLoss on_loss,
                               void* context) {
  std::vector<const char*> addresses(options.addresses.size());
  std::ranges::transform(options.addresses, addresses.begin(),
                         [](const std::string& text) { return text.c_str(); });
  zap_client_options c_options{};
  c_options.size = sizeof c_options;
  c_options.identity = options.identity.empty() ? nullptr : options.identity.c_str();
  c_options.key_file = options.key_file.empty() ? nullptr : options.key_file.c_str();
  if (notices == Notices::kWarn) {
    c_options.on_notice = [](const char* text, void* /*context*/) { say("Warning", text); };
  }
  c_options.on_loss = on_loss;
  c_options.context = context;
  zap_client_t client = nullptr;
  check(zap_client_connect(&client, addresses.data(), addresses.size(), &c_options));
  return RegionClient(client);
}

}  // namespace libzap::cli
