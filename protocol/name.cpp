// What a region or an identity may be called.
#include <fnmatch.h>

#include <array>
#include <optional>

#include "protocol/protocol.hpp"

namespace libzap::region {
namespace {

// Removes the first character. It gives nothing for what UTF-8 forbids.
std::optional<char32_t> take_character(std::string_view& text) {
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto ones = static_cast<std::size_t>(std::countl_one(lead));
  if (ones == 1 || ones >= kLeast.size() || ones > text.size()) {
    return std::nullopt;
  }
  char32_t code = lead & (0x7fU >> ones);
  for (std::size_t index = 1; index < ones; ++index) {
    const auto next = static_cast<unsigned char>(text[index]);
    if (std::countl_one(next) != 1) {
      return std::nullopt;
    }
    code = code << 6 | (next & 0x3fU);
  }
  text.remove_prefix(ones == 0 ? 1 : ones);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[ones] || surrogate || code > 0x10ffff ? std::nullopt : std::optional(code);
}

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

}  // namespace

void check_name(std::string_view name, std::string_view what) {
  constexpr std::size_t kLongest = 255;
  if (name.empty() || name.size() > kLongest) {
    throw Failure(ZAP_ERR_PARAMETER, "{} must have 1 to {} bytes, not {}", what, kLongest,
                  name.size());
  }
  for (std::string_view rest = name; !rest.empty();) {
    const std::size_t at = name.size() - rest.size();
    const auto code = take_character(rest);
    if (!code) {
      throw Failure(ZAP_ERR_PARAMETER, "{} must be UTF-8, and is not at byte {}", what, at);
    }
    if (is_control(*code)) {
      throw Failure(ZAP_ERR_PARAMETER, "{} has a control character at byte {}", what, at);
    }
  }
}

bool is_plain_text(std::string_view text) {
  while (!text.empty()) {
    text.remove_prefix(text.starts_with("\r\n") ? 1 : 0);
    const auto code = take_character(text);
    if (!code || (is_control(*code) && *code != '\t' && *code != '\n')) {
      return false;
    }
  }
  return true;
}

bool matches_name(std::string_view pattern, const std::string& name) {
  if (!name.starts_with(pattern.substr(0, pattern.find('*')))) {
    return false;
  }
  std::string only_stars;
  for (const char each : pattern) {
    only_stars += each == '?' || each == '[' || each == '\\' ? "\\" : "";
    only_stars += each;
  }
  return fnmatch(only_stars.c_str(), name.c_str(), 0) == 0;
}

}  // namespace libzap::region
