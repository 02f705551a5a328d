#include "libzap/core/base/settings.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "libzap/core/base/error.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

constexpr std::array<std::string_view, 3> kPollModes{"sleep", "adaptive", "busy"};
constexpr std::array<std::string_view, 5> kLogLevels{"off", "error", "warn", "info", "debug"};

int choice(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' is not one of {}", printable(text),
                  fmt::join(names, ", "));
  }
  return static_cast<int>(found - names.begin());
}

template <typename Apply>
void if_set(const char* name, const Apply& apply) {
  try {
    if (const auto text = environment(name); !text.empty()) {
      apply(text);
    }
  } catch (const Failure& failure) {
    throw Failure(failure.status(), "{}: {}", name, failure.what());
  }
}

// As in LDMS, zero or anything that is not a number means the default.
std::size_t count_or(const char* name, long fallback) {
  const auto count = parse_number(environment(name)).value_or(0);
  return count != 0 ? count : static_cast<std::size_t>(std::max(fallback, 1L));
}

}  // namespace

std::string_view environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

Settings Settings::from_environment() {
  static const long online_cpus = sysconf(_SC_NPROCESSORS_ONLN);
  Settings settings;
  settings.threads_per_pool = count_or("ZAP_IO_MAX", online_cpus / 2);
  if_set("ZAP_LOG", [](auto text) { set_log_level(choice(text, kLogLevels)); });
  if_set("ZAP_POLL", [&](auto text) { settings.set_poll(PollMode(choice(text, kPollModes))); });
  if_set("ZAP_QUEUE_MAX", [&](auto text) {
    const std::uint64_t size = parse_size(text);
    settings.queue_max = size == 0 ? settings.queue_max : size;
  });
  if_set("ZAP_HANDSHAKE_TIMEOUT",
         [&](auto text) { settings.handshake_timeout = parse_duration(text); });
  if_set("ZAP_PEER_TIMEOUT", [&](auto text) { settings.peer_timeout = parse_duration(text); });
  return settings;
}

std::size_t pool_count_from_environment() {
  return count_or("ZAP_POOLS", sysconf(_SC_NPROCESSORS_CONF));
}

}  // namespace libzap
