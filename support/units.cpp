#include "support/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "support/failure.hpp"

namespace libzap {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

constexpr auto kSizeUnits = std::to_array<Unit>({
    {"", 1},
    {"b", 1},
    {"k", 1ULL << 10},
    {"m", 1ULL << 20},
    {"g", 1ULL << 30},
    {"t", 1ULL << 40},
    {"kib", 1ULL << 10},
    {"mib", 1ULL << 20},
    {"gib", 1ULL << 30},
    {"tib", 1ULL << 40},
    {"kb", 1'000},
    {"mb", 1'000'000},
    {"gb", 1'000'000'000},
    {"tb", 1'000'000'000'000},
});

constexpr auto kDurationUnits = std::to_array<Unit>(
    {{"ms", 1}, {"s", 1'000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}});

constexpr std::uint64_t kLongestMs = 24ULL * 3'600'000;
constexpr std::size_t kMostDecimals = 6;

std::string_view trimmed(std::string_view text) {
  const auto first = text.find_first_not_of(' ');
  return first == std::string_view::npos
             ? std::string_view{}
             : text.substr(first, text.find_last_not_of(' ') - first + 1);
}

// Parses a number with an optional fraction and one of `units`, and rounds the result down.
std::optional<std::uint64_t> parse_scaled(std::string_view text, std::span<const Unit> units) {
  text = trimmed(text);
  const auto number = text.substr(0, text.find_first_not_of("0123456789."));
  std::string name(trimmed(text.substr(number.size())));
  for (char& letter : name) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  const auto unit = std::ranges::find(units, name, &Unit::name);
  const auto point = number.find('.');
  const auto decimals = point == std::string_view::npos ? "0" : number.substr(point + 1);
  const auto whole = parse_number(number.substr(0, point));
  const auto fraction = parse_number(decimals);
  if (unit == units.end() || !whole || !fraction || decimals.size() > kMostDecimals ||
      (unit->factor == 1 && *fraction != 0)) {
    return std::nullopt;
  }
  std::uint64_t part = *fraction * unit->factor;
  for (std::size_t digit = 0; digit < decimals.size(); ++digit) {
    part /= 10;
  }
  std::uint64_t value = 0;
  if (__builtin_mul_overflow(*whole, unit->factor, &value) ||
      __builtin_add_overflow(value, part, &value)) {
    return std::nullopt;
  }
  return value;
}

}  // namespace

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

std::uint64_t parse_size(std::string_view text) {
  if (const auto size = parse_scaled(text, kSizeUnits)) {
    return *size;
  }
  throw Failure(ZAP_ERR_PARAMETER, "'{}' is not a size; write it like 4096, 64K, 1MiB or 1GB",
                printable(text));
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  const auto ms = parse_scaled(text, kDurationUnits);
  if (!ms || *ms == 0 || *ms > kLongestMs) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "'{}' is not a duration from 1ms to 24h; write it like 250ms, 10s or 5m",
                  printable(text));
  }
  return std::chrono::milliseconds(*ms);
}

std::chrono::milliseconds parse_lifetime(std::string_view text) {
  const auto ms = parse_scaled(text, kDurationUnits);
  if (!ms || std::cmp_less(*ms, kShortestLifetime.count()) ||
      std::cmp_greater(*ms, kLongestLifetime.count())) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "'{}' is not a duration from 1s to 3650d; write it like 30s, 12h or 7d",
                  printable(text));
  }
  return std::chrono::milliseconds(*ms);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) {
    value /= 1024;
  }
  return fmt::format("{:.4g} {}", value, kNames.at(unit));
}

std::string format_duration(std::chrono::milliseconds duration) {
  const auto ms = duration.count();
  return ms % 1000 == 0 ? fmt::format("{} s", ms / 1000) : fmt::format("{} ms", ms);
}

}  // namespace libzap
