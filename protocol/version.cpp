#include "protocol/version.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "support/xxhash.hpp"

namespace libzap::region {
namespace {

using Words = std::array<std::uint64_t, Version::kPackedSize / sizeof(std::uint64_t)>;

std::uint64_t seal_of(const Words& words) {
  return big_endian(checksum_of_value(bytes_at(words.data(), sizeof words - sizeof words.back())));
}

}  // namespace

std::uint64_t checksum_of_value(Bytes value) { return XXH3_64bits(value.data(), value.size()); }

RunningChecksum::RunningChecksum() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) {
    throw std::bad_alloc();
  }
  XXH3_64bits_reset(state_.get());
}

void RunningChecksum::add(Bytes piece) {
  XXH3_64bits_update(state_.get(), piece.data(), piece.size());
}

std::uint64_t RunningChecksum::value() const { return XXH3_64bits_digest(state_.get()); }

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
