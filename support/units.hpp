#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace libzap {

// Parses decimal digits. Returns nothing for any other text, or for a number that does not fit.
std::optional<std::uint64_t> parse_number(std::string_view text);

// Parses a size such as "4096", "64K", "1MiB" or "1.5 GB", in any letter case. A unit of one letter
// is a power of 1024. Throws Failure.
std::uint64_t parse_size(std::string_view text);

// Parses a duration such as "250ms", "10s", "1.5m" or "2h", from 1 ms to a day. Throws Failure.
std::chrono::milliseconds parse_duration(std::string_view text);

// The same for how long a region may go unused, such as "7d".
constexpr std::chrono::milliseconds kShortestLifetime = std::chrono::seconds(1);
constexpr std::chrono::milliseconds kLongestLifetime = std::chrono::days(3650);
std::chrono::milliseconds parse_lifetime(std::string_view text);

[[gnu::noinline]] std::string format_size(std::uint64_t bytes);
[[gnu::noinline]] std::string format_duration(std::chrono::milliseconds duration);

}  // namespace libzap
