#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace libzap {

// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_number(std::string_view text);

// "4096", "64K", "1MiB", "1.5 GB", in any letter case; a bare letter is binary. Throws Failure.
std::uint64_t parse_size(std::string_view text);

// "250ms", "10s", "1.5m", "2h"; from 1 ms to a day. Throws Failure.
std::chrono::milliseconds parse_duration(std::string_view text);

[[gnu::noinline]] std::string format_size(std::uint64_t bytes);
[[gnu::noinline]] std::string format_duration(std::chrono::milliseconds duration);

}  // namespace libzap
