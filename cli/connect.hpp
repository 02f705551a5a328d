// Connects a program to zapd, as a client of its regions.
#pragma once

#include <zap/region.h>

#include <string>
#include <vector>
#include <zap/cxx/region.hpp>

namespace libzap::cli {

// Where the daemon is, and how to log in to it.
struct ConnectOptions {
  std::vector<std::string> addresses;  // The client tries these in order.
  std::string identity;                // This is the name of a key, or empty.
  std::string key_file;
};

using OnLoss = decltype(zap_client_options::on_loss);

enum class Notices : bool { kWarn, kIgnore };

// Connects, and throws Failure if it cannot. `on_loss` is given `context`.
RegionClient connect_to_daemon(const ConnectOptions& options, Notices notices = Notices::kWarn,
                               OnLoss on_loss = nullptr, void* context = nullptr);

}  // namespace libzap::cli
