// CLI11 is slow to compile, so only a program's main file includes this.
#pragma once

#include <zap/ext.h>

#include <CLI/CLI.hpp>

#include "cli/program.hpp"
#include "support/units.hpp"

namespace libzap::cli {

// Parses the command line. Returns false if it has answered --help or --version, and throws Fatal
// for bad usage.
inline bool parse(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", fmt::format("{} {}", app.get_name(), zap_version()));
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& success) {
    app.exit(success);
    return false;
  } catch (const CLI::ParseError& error) {
    throw Fatal(Exit::kUsage, "{}; see {} --help", error.what(), app.get_name());
  }
}

inline CLI::Option* add_addresses(CLI::App& app, std::vector<std::string>& addresses) {
  return app
      .add_option("-x,--address", addresses,
                  "TRANSPORT:HOST:PORT. A server listens on each; a client tries them in order")
      ->type_name("ADDRESS")
      ->allow_extra_args(false);
}

inline void add_waiting(CLI::App& app, Waiting& waiting) {
  app.add_option("--poll", waiting.poll, "How to wait (default: ZAP_POLL, or adaptive)")
      ->type_name("MODE")
      ->check(CLI::IsMember({"sleep", "adaptive", "busy"}));
  app.add_option("--timeout", waiting.timeout,
                 "How long to wait for a peer (default: 10s for a handshake, 20s for an answer)")
      ->type_name("DURATION");
}

// Adds an option that takes a size such as 64K. `size` is a std::uint64_t, or an optional one.
CLI::Option* add_size(CLI::App& app, const char* name, auto& size, const std::string& description,
                      bool may_be_zero = false) {
  const auto store = [name, &size, may_be_zero](const std::string& text) {
    try {
      size = parse_size(text);
    } catch (const Failure& failure) {
      throw Fatal(Exit::kUsage, "{}: {}", name, failure.what());
    }
    if (size == 0U && !may_be_zero) {
      throw Fatal(Exit::kUsage, "{} must be at least 1 byte", name);
    }
  };
  return app.add_option(name)->description(description)->each(store)->type_name("SIZE");
}

// Adds an option that takes a decimal number from 1 to `maximum`.
inline CLI::Option* add_count(CLI::App& app, const char* name, std::uint64_t& count,
                              std::uint64_t maximum, const std::string& description) {
  const auto store = [name, &count, maximum](const std::string& text) {
    count = parse_number(text).value_or(0);
    if (count == 0 || count > maximum) {
      throw Fatal(Exit::kUsage, "{}: '{}' is not a number from 1 to {}", name, text, maximum);
    }
  };
  return app.add_option(name)->description(description)->each(store)->type_name("N");
}

}  // namespace libzap::cli
