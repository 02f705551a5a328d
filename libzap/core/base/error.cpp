#include "libzap/core/base/error.hpp"

#include <zap/ext.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "support/repeats.hpp"

namespace libzap {
namespace {

// An array needs no destructor, so it still works in an exit handler.
thread_local std::array<char, 1024> last_error;

std::atomic<int> log_level;
Repeats repeats;

}  // namespace

zap_err_t set_error(zap_err_t status, const char* cause) noexcept {
  const std::size_t length = strnlen(cause, last_error.size() - 1);
  std::memmove(last_error.data(), cause, length);
  last_error[length] = '\0';
  return status;
}

void throw_if_failed(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw Failure(status, "{}", last_error.data());
  }
}

void set_log_level(int level) { log_level.store(level, std::memory_order_relaxed); }

void log(zap_log_level level, std::string_view text) noexcept {
  constexpr std::array kNames{"", "error", "warn", "info", "debug"};
  const int most = log_level.load(std::memory_order_relaxed);
  if (level > most) {
    return;
  }
  if (const auto remark = most == ZAP_LOG_DEBUG ? Repeats::Remark() : repeats.admit(text)) {
    std::fprintf(stderr, "libzap: %s: %.*s%s\n", kNames[level], static_cast<int>(text.size()),
                 text.data(), remark->data());
  }
}

}  // namespace libzap

const char* zap_last_error() { return libzap::last_error.data(); }
