// What zapd and zapctl have in common as programs: messages, exit statuses and options.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/failure.hpp"

namespace libzap::cli {

enum class Exit : std::uint8_t { kDone, kFailed, kUsage, kUnreachable, kDenied };

// An exception that makes run_program() print one line on stderr and return the given exit status.
class Fatal : public std::runtime_error {
 public:
  template <typename... Args>
  Fatal(Exit exit, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), exit_(exit) {}

  [[nodiscard]] Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

// Returns the exit status for a client's failed call or event.
Exit exit_for(zap_err_t status);

// Converts a failure to listen into a Fatal. Its exit status is kUsage or kFailed, and never
// kUnreachable, which is for clients.
Fatal cannot_listen(const Error& error);

[[noreturn, gnu::noinline]] void throw_last_error(zap_err_t status);

// Throws the library's last error as a Failure, unless `status` is OK.
inline void check(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw_last_error(status);
  }
}

// Prints one line on stderr, such as "Info: listening on sock:*:20000".
void say(std::string_view level, std::string_view text);

// Prints one line of results on stdout. Throws Fatal if the line cannot be written.
void print_result(std::string_view text);

// The values of --poll and --timeout, which say how the library waits. An empty value leaves the
// choice to the environment.
struct Waiting {
  std::string poll;
  std::string timeout;

  // Passes the values to the library through the environment, and returns the time allowed for a
  // handshake. Call it before the program has a second thread.
  [[nodiscard]] std::chrono::milliseconds apply() const;

  // Returns how long a peer may take to answer. Call apply() first.
  static std::chrono::milliseconds peer_timeout();
};

// Runs `body` as the whole of main(), and returns the exit status. An exception is printed on
// stderr.
int run_program(const std::function<void()>& body) noexcept;

}  // namespace libzap::cli
