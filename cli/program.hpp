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

// Ends the program with one line on stderr.
class Fatal : public std::runtime_error {
 public:
  template <typename... Args>
  Fatal(Exit exit, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), exit_(exit) {}

  [[nodiscard]] Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

// The exit status for a client's failed call or event.
Exit exit_for(zap_err_t status);

// A server that cannot listen has been misused, or has failed. It is never "unreachable".
Fatal cannot_listen(const Error& error);

[[noreturn, gnu::noinline]] void throw_last_error(zap_err_t status);

// Throws the library's last error as a Failure, unless `status` is OK.
inline void check(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw_last_error(status);
  }
}

// One line on stderr, such as "Info: listening on sock:*:20000".
void say(std::string_view level, std::string_view text);

// One line of results on stdout. Throws Fatal if it cannot be written.
void print_result(std::string_view text);

// How the library waits. An empty value leaves that to the environment.
struct Waiting {
  std::string poll;
  std::string timeout;

  // Passes them to the library, before it has threads. Returns the time allowed for a handshake.
  [[nodiscard]] std::chrono::milliseconds apply() const;

  // After apply().
  static std::chrono::milliseconds peer_timeout();
};

// The body of main().
int run_program(const std::function<void()>& body) noexcept;

}  // namespace libzap::cli
