#include "cli/program.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zap/ext.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "support/units.hpp"

namespace libzap::cli {
namespace {

// Opens /dev/null in place of each standard stream that is closed. Otherwise a connection could get
// that descriptor, and what the program prints would go to the peer. Each is opened for the wrong
// direction, so that using it still fails.
void reserve_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) {
      open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

}  // namespace

Exit exit_for(zap_err_t status) {
  switch (status) {
    case ZAP_ERR_PARAMETER:
      return Exit::kUsage;
    case ZAP_ERR_REMOTE_PERMISSION:
      return Exit::kDenied;
    case ZAP_ERR_ADDRESS:
    case ZAP_ERR_CONNECT:
    case ZAP_ERR_FLUSH:
    case ZAP_ERR_HOST_UNREACHABLE:
    case ZAP_ERR_NOT_CONNECTED:
    case ZAP_ERR_NOT_SUPPORTED:
    case ZAP_ERR_RETRY_EXCEEDED:
    case ZAP_ERR_ROUTE:
    case ZAP_ERR_TIMEOUT:
    case ZAP_ERR_TRANSPORT:
      return Exit::kUnreachable;
    default:
      return Exit::kFailed;
  }
}

Fatal cannot_listen(const Error& error) {
  return {error.status() == ZAP_ERR_PARAMETER ? Exit::kUsage : Exit::kFailed, "{}", error.what()};
}

void throw_last_error(zap_err_t status) { throw Failure(status, "{}", zap_last_error()); }

void say(std::string_view level, std::string_view text) {
  std::fputs(fmt::format("{}: {}\n", level, printable(text)).c_str(), stderr);
}

void print_result(std::string_view text) {
  if (std::fputs(fmt::format("{}\n", text).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Fatal(Exit::kFailed, "cannot write to standard output: {}", describe_errno(errno));
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
std::chrono::milliseconds Waiting::apply() const {
  const auto variable = [](const char* name, const char* fallback) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr && *value != '\0' ? value : fallback);
  };
  setenv("ZAP_POLL", (poll.empty() ? variable("ZAP_POLL", "adaptive") : poll).c_str(), 1);
  if (!timeout.empty()) {
    setenv("ZAP_HANDSHAKE_TIMEOUT", timeout.c_str(), 1);
    setenv("ZAP_PEER_TIMEOUT", timeout.c_str(), 1);
  }
  try {
    return parse_duration(variable("ZAP_HANDSHAKE_TIMEOUT", "10s"));
  } catch (const Failure& failure) {
    throw Fatal(Exit::kUsage, "{}: {}", timeout.empty() ? "ZAP_HANDSHAKE_TIMEOUT" : "--timeout",
                failure.what());
  }
}

std::chrono::milliseconds Waiting::peer_timeout() {
  const char* value = std::getenv("ZAP_PEER_TIMEOUT");
  try {
    return parse_duration(value != nullptr && *value != '\0' ? value : "20s");
  } catch (const Failure& failure) {
    throw Fatal(Exit::kUsage, "ZAP_PEER_TIMEOUT: {}", failure.what());
  }
}
// NOLINTEND(concurrency-mt-unsafe)

int run_program(const std::function<void()>& body) noexcept {
  reserve_standard_streams();
  std::signal(SIGPIPE, SIG_IGN);
  const auto fail = [](Exit exit, const char* cause) {
    say("Error", cause);
    return static_cast<int>(exit);
  };
  try {
    body();
    return 0;
  } catch (const Fatal& fatal) {
    return fail(fatal.exit(), fatal.what());
  } catch (const Error& error) {
    return fail(exit_for(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(Exit::kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail(Exit::kFailed, error.what());
  }
}

}  // namespace libzap::cli
