// Frames as a scripted peer writes them: by hand, without the codecs under test.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace libzap::test {

// Spaces are for the reader.
inline std::string from_hex(std::string digits) {
  std::erase(digits, ' ');
  std::string bytes;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
  }
  return bytes;
}

inline std::string be(std::uint64_t value, int size) {
  return from_hex(fmt::format("{:0{}x}", value, 2 * size));
}

template <typename T>
std::string native(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::uint64_t from_be(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) {
    value = value << 8 | static_cast<unsigned char>(byte);
  }
  return value;
}

}  // namespace libzap::test
