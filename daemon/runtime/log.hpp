// The server's messages on stderr. Those of one format are limited, as Repeats says.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>

namespace libzap::daemon::log {

enum class Level : std::uint8_t { kError, kWarn, kInfo, kDebug };
inline constexpr std::array kLevelNames{"error", "warn", "info", "debug"};

void set_level(Level level);
void write(Level level, fmt::string_view format, fmt::format_args arguments);

template <Level kLevel>
struct Writer {
  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) const {
    write(kLevel, format, fmt::make_format_args(args...));
  }
};

inline constexpr Writer<Level::kError> error;
inline constexpr Writer<Level::kWarn> warn;
inline constexpr Writer<Level::kInfo> info;
inline constexpr Writer<Level::kDebug> debug;

// What scripts wait for, such as a listener's address. It is never left out.
void announce(std::string_view text);

}  // namespace libzap::daemon::log
