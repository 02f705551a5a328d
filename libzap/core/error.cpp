#include "libzap/core/error.hpp"

#include <zap/ext.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

namespace libzap {
namespace {

// An array needs no destructor, so it still works in an exit handler.
thread_local std::array<char, 1024> last_error;

std::atomic<int> log_level;

}  // namespace

zap_err_t set_error(zap_err_t status, const char* cause) noexcept {
  const std::size_t length = strnlen(cause, last_error.size() - 1);
  std::memmove(last_error.data(), cause, length);
  last_error[length] = '\0';
  return status;
}

void check_plugin(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw Failure(status, "{}", last_error.data());
  }
}

void set_log_level(int level) { log_level.store(level, std::memory_order_relaxed); }

void log(zap_log_level level, std::string_view text) noexcept {
  if (level <= log_level.load(std::memory_order_relaxed)) {
    constexpr std::array kNames{"", "error", "warn", "info", "debug"};
    std::fprintf(stderr, "libzap: %s: %.*s\n", kNames[level], static_cast<int>(text.size()),
                 text.data());
  }
}

}  // namespace libzap

const char* zap_last_error() { return libzap::last_error.data(); }
