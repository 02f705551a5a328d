#include "protocol/version.hpp"

#include <algorithm>
#include <array>
#include <ctime>

namespace libzap::region {
namespace {

using Words = std::array<std::uint64_t, Version::kPackedSize / sizeof(std::uint64_t)>;

std::uint64_t seal_of(const Words& words) {
  return big_endian(short_hash_of(bytes_at(words.data(), sizeof words - sizeof words.back())));
}

}  // namespace

std::uint64_t unix_ms() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return static_cast<std::uint64_t>(
      std::max<std::int64_t>(1, now.tv_sec * 1000 + now.tv_nsec / 1'000'000));
}

void Version::pack(unsigned char* place) const {
  Words words =
      std::apply([](auto... field) { return Words{big_endian(field)...}; }, fields(*this));
  words.back() = seal_of(words);
  copy_to(place, bytes_at(words.data(), sizeof words));
}

std::optional<Version> Version::unpack(const unsigned char* copy) {
  Words words{};
  std::memcpy(words.data(), copy, sizeof words);
  if (words.back() != seal_of(words)) {
    return std::nullopt;
  }
  Version version;
  std::size_t next = 0;
  std::apply([&](auto&... field) { ((field = big_endian(words[next++])), ...); }, fields(version));
  return version;
}

}  // namespace libzap::region
