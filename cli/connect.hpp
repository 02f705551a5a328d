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

using OnNotice = decltype(zap_client_options::on_notice);

// Connects, and passes the client's notices to `on_notice` with `context`. Throws Failure.
RegionClient connect_to_daemon(const ConnectOptions& options, OnNotice on_notice, void* context);

// Connects, and prints the client's notices as warnings. Throws Failure.
RegionClient connect_to_daemon(const ConnectOptions& options);

}  // namespace libzap::cli
